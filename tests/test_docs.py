"""The docs' tables say what the code does."""

import re
import tomllib

from groundglass.errors import Reason
from groundglass.settings import Settings
from tests.support import ROOT


def table(page, heading):
    section = (ROOT / "docs" / page).read_text().split(f"# {heading}\n")[1].split("\n## ")[0]
    return dict(re.findall(r"^\| `([\w-]+)` \| (.*?) \|", section, re.MULTILINE))


def test_every_refusal_code_is_listed():
    assert list(table("input.md", "Refusals")) == list(Reason)


def test_every_setting_is_listed_with_its_default():
    def written(field):
        match field.default:
            case None | ():
                return "none"
            case bool():
                return str(field.default).lower()
            case int() | float():
                return f"{field.default:,}"
        return "".join(field.default)

    listed = table("settings.md", "Settings")
    fields = {f"GROUNDGLASS_{name.upper()}": field for name, field in Settings.model_fields.items()}
    assert list(listed) == list(fields)
    for name, field in fields.items():
        assert listed[name].endswith("*") if field.default_factory else listed[name] == written(field), name


def test_no_page_names_a_setting_that_is_not_there():
    for page in [ROOT / "README.md", ROOT / "Dockerfile", ROOT / "compose.yaml", *(ROOT / "docs").glob("*.md")]:
        assert {
            name.lower() for name in re.findall(r"(?<!99)GROUNDGLASS_(\w+)", page.read_text())
        } <= Settings.model_fields.keys()


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_requirements_pin_every_dependency():
    pinned = set(re.findall(r"^([\w-]+)==", (ROOT / "requirements.txt").read_text(), re.MULTILINE))
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {re.match(r"[\w-]+", requirement)[0] for requirement in declared} <= pinned
