import pytest

from tests.support import QUESTION, prompt_of
from unsway import InputError, load_team
from unsway.graphs.team.files import read_plan

YAML = """\
version: 1
agents:
  - name: ada
    model: openai:first
    persona: You are an economist.
  - name: bo
    model: openai:second
topology: {ada: [bo]}
rounds: 2
sacd: false
refute: false
"""
TOML = """\
rounds = 2
sacd = false
refute = false
topology = {ada = ["bo"]}
[[agents]]
name = "ada"
model = "openai:first"
persona = "You are an economist."
[[agents]]
name = "bo"
model = "openai:second"
"""


@pytest.fixture
def write(tmp_path):
    def write(text, name="team.yaml"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def test_a_file_becomes_the_team_that_it_describes(write, provider):
    out = load_team(write(YAML)).invoke(QUESTION)
    assert [[each["agent"] for each in turn["heard"]] for turn in out["turns"][2:]] == [["ada", "bo"], ["bo"]]
    assert {(each["model"], "economist" in prompt_of(each)) for each in provider.requests} == {
        ("first", True),
        ("second", False),
    }


def test_toml_and_other_spellings_give_the_same_team(write):
    typed = (
        "\ufeff# Ours\n"
        + YAML.replace("rounds", "Rounds").replace("\n", "\r\n")
        + "Decision: Majority\r\nmax-calls:\r\n"
    )
    assert read_plan(write(YAML)) == read_plan(write(TOML, "team.toml")) == read_plan(write(typed, "TEAM.YML"))


def test_endpoints_keys_and_steering_reach_the_models(write, monkeypatch, tmp_path):
    monkeypatch.setenv("OUR_GATEWAY", "a-key-from-the-environment")
    remote, local = read_plan(
        write("""
agents:
  - {name: a, model: "openai:m", base_url: "http://127.0.0.1:1/v1", api_key_env: OUR_GATEWAY, temperature: 0.5}
  - {name: b, model: "molace:some/model", steering: {alpha: -1, profile: own.safetensors}}
""")
    ).agents
    chat = remote.chat_model()
    assert (chat.openai_api_base, chat.temperature) == ("http://127.0.0.1:1/v1", 0.5)
    assert chat.openai_api_key.get_secret_value() == "a-key-from-the-environment"
    assert (local.chat_model().alpha, local.chat_model().steering_profile) == (-1, tmp_path / "own.safetensors")
    monkeypatch.delenv("OUR_GATEWAY")
    with pytest.raises(InputError, match="set OUR_GATEWAY"):
        remote.chat_model()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("model: openai:second", "modle: x", r"line 7, agents\[2\].modle: no such setting. Did you mean model\?"),
        ("{ada: [bo]}", "circle", "line 8, topology: choose from 'full', 'ring'"),
        ("{ada: [bo]}", "{ada: [cy]}", "names 'cy', who is not an agent. The agents: ada, bo"),
        ("{ada: [bo]}", "{ada: bo}", "line 8, topology"),
        ("rounds: 2", "rounds: 0", "line 9, rounds: it should be greater than or equal to 1"),
        ("rounds: 2", "rounds: 2\nrounds: 3", "line 10: rounds is given twice"),
        ("name: bo", "name: ada", "Two agents are named 'ada'"),
        ("    model: openai:second\n", "", r"line 6, agents\[2\].model: this setting is missing"),
        ("persona: You are an economist.", "api_key: hunter2hunter2", "keys come from the environment"),
        ("persona: You are an economist.", "api_key_env: hunter2hunter2", "not the key"),
        ("persona: You are an economist.", "base_url: http://me:hunter2@host", "without a user name"),
        ("sacd: false", "sacd: {detector: magic}", "line 10, sacd.detector: choose from 'builtin'"),
        ("version: 1", "version: 2", "upgrade unsway"),
        ("  - name: bo", "\t- name: bo", "line 6: not valid YAML"),
        ("rounds: 2", "rounds: &a [*a]", "nested too deeply"),
    ],
)
def test_a_mistake_is_reported_with_its_place(write, old, new, message):
    with pytest.raises(InputError, match=message) as raised:
        read_plan(write(YAML.replace(old, new)))
    assert "hunter2" not in str(raised.value)
