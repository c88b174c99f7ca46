"""What a revision may hold, and the check that an operator runs before a push."""

import pytest

from airsill import config
from airsill.errors import InputError
from airsill.rollout import unpacking
from airsill.rollout.repository import Repository

OWN = """
device = "bus-7"
interval = "20s"
guidelines = ["osha"]
[mqtt]
url = "mqtt://127.0.0.1"
[influx]
url = "http://127.0.0.1"
database = "airsill"
"""
PACK = '[[limits]]\nquantity = "co"\nvalue = 9\nunit = "ppm"\nwindow = "8h"'


def unpacked(operator, folder):
    unpacking.unpack(Repository(operator.clone), "HEAD", folder)
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_data_is_unpacked_as_committed_and_notes_are_left_out(operator, tmp_path):
    operator.add_model()
    operator.write("README.md", "Ask Ana for the password.")
    operator.write(".gitattributes", "*.toml export-ignore")
    operator.commit("# Größe\n")
    names = unpacked(operator, tmp_path / "out")
    assert names == {"settings.toml", "models/pm25/manifest.json", "models/pm25/model.onnx"}
    for name in names:
        assert (tmp_path / "out" / name).read_bytes() == (operator.clone / name).read_bytes()


def add_submodule(operator):
    (operator.clone / "more.toml").mkdir()
    operator.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},more.toml")


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda o: (o.clone / "a.toml").symlink_to("settings.toml"), "a.toml is a link"),
        (add_submodule, "more.toml is a submodule"),
        (lambda o: o.write("a.toml", "").chmod(0o755), "a.toml is executable"),
        (lambda o: o.write(".githooks/post-merge", ""), "post-merge is not data"),
        (lambda o: o.write("airsill.env", "A=1"), "airsill.env is not data"),
        (lambda o: o.write("a\n.toml", ""), "not a usable path"),
        (lambda o: o.write("a.txt", o.key.read_text()), "line 1, holds a private key"),
        (lambda o: o.write("a.md", "\nINFLUX_PASSWORD=hunter2"), "line 2, holds a password"),
        (lambda o: o.write("a.json", '{"token": "hunter2"}'), "holds a password or token"),
        (lambda o: o.write("a.csv", "mailto://a:hunter2@example.org"), "address with a password"),
        (lambda o: o.write("a.csv", "0" * 2000), "the most is"),
        (lambda o: [o.write(f"{n}.csv", "") for n in range(5)], "It has 6 files"),
        (lambda o: (o.clone / "settings.toml").unlink(), "no settings.toml"),
    ],
)
def test_what_is_not_data_is_refused(operator, tmp_path, monkeypatch, add, message):
    monkeypatch.setattr(unpacking, "MAX_BYTES", 1000)
    monkeypatch.setattr(unpacking, "MAX_FILES", 5)
    operator.write("settings.toml", "")
    add(operator)
    operator.commit()
    with pytest.raises(InputError, match=message) as refusal:
        unpacked(operator, tmp_path / "out")
    assert "hunter2" not in str(refusal.value)


@pytest.fixture
def revise(tmp_path):
    (tmp_path / "site.toml").write_text(OWN)
    (tmp_path / "own.toml").write_text(PACK)
    (folder := tmp_path / "revision").mkdir()
    (folder / "depot.toml").write_text(PACK)

    def revise(text):
        (folder / "settings.toml").write_text(text)
        return config.revised_from(config.load(tmp_path / "site.toml"), folder)

    return revise


def test_a_revision_names_its_own_files_and_leaves_the_rest_alone(revise, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRSILL_DEVICE", "bus-7")
    settings = revise('guidelines = ["depot.toml"]\ncalibrations = "of/${AIRSILL_DEVICE}"')
    assert [limit.value for limit in settings.limits()] == [9]
    assert settings.calibrations == tmp_path / "revision/of/bus-7"
    assert (settings.interval_s, settings.device) == (20, "bus-7")
    assert (settings.state_dir, settings.influx.database) == (tmp_path / "state", "airsill")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *((f"{name} = 1", "each vehicle's own") for name in ("mqtt", "influx", "notify", "web")),
        *((f"{name} = 1", "each vehicle's own") for name in ("rollout", "state_dir", "device")),
        ('sensors = [{ topic = "a", device = "${A_SECRET}" }]', "reads ..A_SECRET"),
        ('sensors = [{ topic = "a", device = "\\u0024{A_SECRET}" }]', "reads ..A_SECRET"),
        ('guidelines = ["../own.toml"]', "outside the revision"),
        ('devices = [{ names = ["a"], guidelines = ["../own.toml"] }]', "outside the revision"),
        ('roster = "/roster.csv"', "outside the revision"),
        ('calibrations = "~/calibrations"', "outside the revision"),
        ('models = [{ path = "models/../../state" }]', "outside the revision"),
        ('intervall = "10s"', "unknown setting `intervall`"),
    ],
)
def test_a_revision_reaches_no_secret_and_no_file_outside(revise, monkeypatch, text, message):
    monkeypatch.setenv("A_SECRET", "hunter2")
    with pytest.raises(InputError, match=message):
        revise(text)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"repository": "https://ana:hunter2@example.org/fleet.git"}, "holds a login"),
        ({"repository": "--quiet"}, "rollout.repository"),
        ({"signers": []}, "rollout.signers"),
        ({"signers": ["ana.pub"]}, "must be a public key"),
        ({"trial": "2h"}, "rollout.trial"),
    ],
)
def test_a_mistaken_rollout_table_is_explained(operator, tmp_path, setting, message):
    (tmp_path / "site.toml").write_text(operator.rollout_table(**setting) + OWN)
    with pytest.raises(InputError, match=message) as refusal:
        config.load(tmp_path / "site.toml")
    assert "hunter2" not in str(refusal.value)


def test_an_operator_checks_a_commit_before_pushing_it(operator, airsill):
    def check(key=operator.key, **options):
        return airsill("rollout", "check", operator.clone, "--signers", f"{key}.pub", **options)

    operator.add_model()
    revision = operator.commit('models = [{ path = "models/pm25" }]')
    operator.write("models/pm25/model.onnx", "cut short")
    shown = check().stdout
    assert f"Commit {revision} is valid" in shown
    assert "pm25: pm25 now" in shown
    revision = operator.commit()
    refusal = f"{revision} would be refused: models/pm25: model.onnx does not match its checksum"
    assert refusal in check(status=2).stderr
    operator.commit("")
    assert "None of the signers" in check(operator.new_key("ben"), status=2).stderr
