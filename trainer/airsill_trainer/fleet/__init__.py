"""What a fleet's readings tell the depot. See docs/fleet.md.

`portions` cut the sources up, `slots` and `cells` summarise each portion in time and on the map,
and `summary` keeps the result in Parquet. `tables` query it. `rankings`, `findings`, `changes` and
`hotspots` work on those tables, and `review` puts them together. `drivers` reads the sources again.
"""
