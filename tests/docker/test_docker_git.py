"""Git in a step with --sandbox docker, in an image that has no git-lfs."""

import contextlib

import pytest
from support import programs
from test_agent_git import *  # noqa: F403 (the tests, which get the home below)


@pytest.fixture(scope="session")
def git_image(engine):
    packages = "bash dash coreutils libc-bin diffutils grep sed git"
    return engine.import_image("git:test", packages.split())


@pytest.fixture
def home(engine, git_image):
    docker = engine.env | {"NIGHTLOG_SANDBOX": "docker", "NIGHTLOG_IMAGE": git_image}

    class DockerHome(programs.Home):
        def environment(self, extra=None):
            return super().environment(docker | (extra or {}))

    with contextlib.closing(DockerHome()) as made:
        yield made
