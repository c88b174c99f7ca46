import subprocess

import pytest
from msgspec.structs import replace

from airsill.config import Mqtt
from airsill.errors import InputError
from airsill.mqtt import client as mqtt
from airsill.mqtt.outgoing import MAX_OUTGOING
from airsill.mqtt.subscriber import Subscriber
from servers import HOST, Mosquitto, program, until


def open_session(broker, topics=("in/#",), away_s=0.0, mqtt5=True):
    session = Subscriber(broker, "test", topics, "out/agent", away_s)
    session._mqtt5 = mqtt5
    return session


def pump(session, done, acknowledge=True):
    """Receive until `done(messages)`. Returns them and how many were flagged as resent."""
    messages, resent = [], []

    def turn():
        for _ in range(50):
            session.wait(0.002)
            new, flagged = session.receive(0.0)
            messages.extend(new)
            resent.extend(flagged)
            if acknowledge:
                session.acknowledge()
            if done(messages):
                return True
        return False

    until(turn, what=lambda: f"{len(messages)} messages; {session.error}")
    return messages, len(resent)


def subscribed(broker, **options):
    session = open_session(broker, **options)
    return session, pump(session, lambda _: not session.draining)[0]


@pytest.mark.parametrize("mqtt5", [True, False])
@pytest.mark.parametrize("server", ["mosquitto", "new_mosquitto"])
def test_only_what_was_not_acknowledged_comes_again(request, server, mqtt5):
    server = request.getfixturevalue(server)
    broker = Mqtt(url=server.url)
    session, _ = subscribed(broker, mqtt5=mqtt5)
    server.publish(("in/a", b"%d" % i) for i in range(500))
    pump(session, lambda messages: len(messages) == 500)
    server.publish(("in/a", b"late %d" % i) for i in range(5))
    first, _ = pump(session, lambda messages: len(messages) == 5, acknowledge=False)
    session.close()
    session = open_session(broker, mqtt5=mqtt5)
    assert not any(message.catching_up for message in first)
    again = [replace(message, catching_up=True) for message in first]
    assert pump(session, lambda _: not session.draining) == (again, 5)


@pytest.mark.parametrize("mqtt5", [True, False])
def test_a_backlog_after_a_long_absence_is_not_taken_as_fresh(new_mosquitto, mqtt5):
    broker = Mqtt(url=new_mosquitto.url)
    subscribed(broker, mqtt5=mqtt5)[0].close()
    new_mosquitto.publish([("in/a", b"old")] * 300)
    session, backlog = subscribed(broker, away_s=3600, mqtt5=mqtt5)
    assert [message.queued for message in backlog] == [True] * 300
    new_mosquitto.publish([("in/a", b"new")])
    assert not pump(session, bool)[0][0].queued


def test_a_new_topic_is_heard_on_an_old_session_and_after_the_broker_forgets(mosquitto):
    broker = Mqtt(url=mosquitto.url)
    subscribed(broker, topics=["bus/7/co"])[0].close()
    session, _ = subscribed(broker, topics=["bus/7/co", "bus/7/pm"])
    mosquitto.kill()
    mosquitto.start()
    pump(session, lambda _: session.connections == 2 and not session.draining)
    mosquitto.publish([("bus/7/co", b"1"), ("bus/7/pm", b"2")])
    assert [m.payload for m in pump(session, lambda found: len(found) == 2)[0]] == [b"1", b"2"]


@pytest.mark.parametrize("server", ["mosquitto", "new_mosquitto"])
@pytest.mark.parametrize("mqtt5", [True, False])
def test_a_huge_payload_is_cut_short_and_costs_no_other_message(request, server, mqtt5):
    server = request.getfixturevalue(server)
    session, _ = subscribed(Mqtt(url=server.url), mqtt5=mqtt5)
    server.publish([("in/large", bytes(999_999)), ("in/huge", bytes(20_000_000)), ("in/b", b"1")])
    messages, _ = pump(session, lambda found: found and found[-1].topic == "in/b")
    expected = {"in/large": 65_537, "in/huge": 65_537, "in/b": 1}
    if mqtt5:
        del expected["in/huge"]  # The broker keeps to the size that we asked for.
    assert {message.topic: len(message.payload) for message in messages} == expected


def test_the_outgoing_queue_is_bounded(mosquitto):
    session, _ = subscribed(Mqtt(url=mosquitto.url))
    taken = sum(session.publish("out/a", b"x", qos=1) for _ in range(2 * MAX_OUTGOING))
    assert taken == MAX_OUTGOING


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    """A broker that wants TLS, a client certificate and a password."""
    folder = tmp_path_factory.mktemp("secure")

    def certify(name, *options):
        command = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
        files = "-keyout", f"{name}.key", "-out", f"{name}.pem"
        subprocess.run(
            [program("openssl"), *command.split(), *files, *options], cwd=folder, check=True
        )

    certify("ca", "-addext", "keyUsage=keyCertSign")
    for name in ("server", "client"):
        certify(name, "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", f"subjectAltName=IP:{HOST}")
    login = [program("mosquitto_passwd"), "-c", "-b", "users", "bus", "hunter2"]
    subprocess.run(login, cwd=folder, check=True)
    (folder / "password").write_text("hunter2\n")
    options = "cafile ca.pem\ncertfile server.pem\nkeyfile server.key\nrequire_certificate true"
    with Mosquitto(folder, f"{options}\npassword_file users") as server:
        yield {
            "url": f"mqtts://{HOST}:{server.port}",
            "username": "bus",
            "password_file": folder / "password",
            "ca_file": folder / "ca.pem",
            "cert_file": folder / "client.pem",
            "key_file": folder / "client.key",
        }


def test_tls_with_a_client_certificate_and_a_password(secure):
    session, _ = subscribed(Mqtt(**secure))
    with mqtt.Publisher(Mqtt(**secure)) as publisher:
        for _ in range(200):
            publisher.publish("in/a", bytes(3000))
    pump(session, lambda messages: len(messages) == 200)
    session.close()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"ca_file": None}, "certificate verify failed"),
        ({"username": "tram"}, "authorized"),
        ({"cert_file": None, "key_file": None}, ""),
    ],
)
def test_a_failed_login_says_why_and_shows_no_secret(secure, change, reason):
    session = open_session(Mqtt(**secure | change))
    pump(session, lambda _: session.error)
    assert not session.connected
    assert reason in session.error
    assert "hunter2" not in session.error


def test_a_command_is_told_at_once_that_the_broker_is_away(mosquitto):
    mosquitto.kill()
    with pytest.raises(InputError, match="Cannot connect to the broker"):
        mosquitto.publish([])


@pytest.mark.parametrize("mqtt5", [True, False])
def test_what_is_not_on_disk_stays_with_the_broker(new_mosquitto, mqtt5):
    broker = Mqtt(url=new_mosquitto.url)
    session, _ = subscribed(broker, mqtt5=mqtt5)
    new_mosquitto.publish(("in/a", b"1") for _ in range(100))

    def window_is_full(messages):
        session.acknowledge(on_disk=False)
        return len(messages) == min(100, session.window)

    pump(session, window_is_full, acknowledge=False)
    session.close()
    assert len(subscribed(broker, mqtt5=mqtt5)[1]) == 100
