import re
import shlex
from pathlib import Path

import pytest

from tests.support import medtree


@pytest.mark.slow
@pytest.mark.parametrize("name", ["standards", "audit"])
def test_the_commands_run(name, tmp_path, monkeypatch):
    guide = (Path(__file__).parents[2] / "docs" / "guides" / f"{name}.md").read_text(encoding="utf-8")
    commands = "".join(re.findall(r"```sh\n(.*?)```", guide, re.DOTALL)).replace("\\\n", " ").splitlines()
    monkeypatch.chdir(tmp_path)
    assert len(commands) > 5
    for command in commands:
        words = shlex.split(command)
        medtree(*words[1:])
        assert "-o" not in words or Path(words[words.index("-o") + 1]).exists()
