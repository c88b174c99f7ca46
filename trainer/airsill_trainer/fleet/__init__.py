"""What a fleet's readings tell the depot. See docs/fleet.md.

`portions` cut the sources up, `slots` summarise each portion, and `summary` keeps the result in
Parquet. `tables` query it. `rankings`, `findings` and `changes` work on those tables, and `review`
puts them together.
"""
