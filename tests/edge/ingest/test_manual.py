import re
import tomllib
from datetime import UTC
from pathlib import Path

import msgspec

from airsill.ingest.decoder import Decoder
from airsill.ingest.sensor_config import FieldConfig, SensorConfig, preset_names

DOCS = Path(__file__).parents[3] / "docs/reference"
MANUAL = "".join((DOCS / page).read_text("utf-8") for page in ("sensors.md", "mappings.md"))


def test_the_examples_work():
    examples = tomllib.loads("".join(re.findall(r"```toml\n(.*?)```", MANUAL, re.S)))
    decoder = Decoder(msgspec.convert(examples["sensors"], list[SensorConfig]), UTC, None)
    payload = b'{"PMS5003":{"PM2.5":9},"gases":[{"name":"NO2","value":0}]}'
    assert decoder.decode("depot/a/air", payload, 0)[0].values == {"pm25": 9, "no2": 0}
    assert decoder.decode("vehicle/door", b"open", 0)[0].values == {"doors": 1}


def test_every_setting_and_preset_is_described():
    names = (*SensorConfig.__struct_fields__, *FieldConfig.__struct_fields__, *preset_names())
    assert [name for name in names if f"`{name}`" not in MANUAL] == []
