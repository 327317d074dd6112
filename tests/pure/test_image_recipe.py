"""What can be known of the image without building it. `make image` does the rest."""

import tomllib

from tests.image.recipe import CONTEXT, instructions

COPIES = (words for keyword, *words in instructions() if keyword == "COPY")
COPIED = {each for words in COPIES if not words[0].startswith("--from=") for each in words[:-1]}


def test_the_recipe_copies_all_that_the_wheel_is_made_of():
    project = tomllib.loads((CONTEXT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert {project["project"]["readme"], *wheel["packages"], *wheel["force-include"]} <= COPIED


def test_the_builder_is_given_what_the_recipe_copies_and_nothing_else():
    lines = (CONTEXT / ".dockerignore").read_text().splitlines()
    everything, *exceptions = (line for line in lines if not line.startswith("#"))
    assert everything == "*"
    assert {line[1:] for line in exceptions if line.startswith("!")} == COPIED
