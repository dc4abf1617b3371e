"""Random stories must lose nothing that every commit declared, and leave nothing that the source dropped.

FORESTAY_TEST_STORIES says how many to play. They run side by side, so that one kill interrupts them all.
"""

import os
import random
import secrets

import pytest

from tests.controllers.stories.story import Story
from tests.support.repository import Repository
from tests.support.syncs import namespace_object
from tests.support.waiting import eventually

SEEDS = range(int(os.environ.get("FORESTAY_TEST_STORIES") or 4))
AT_ONCE, STEPS = 20, 14


@pytest.mark.exclusive
@pytest.mark.parametrize("first", SEEDS[::AT_ONCE])
def test_random_stories_keep_what_is_declared_and_only_that(cluster, tmp_path, request, first):
    stories = []
    for seed in SEEDS[first : first + AT_ONCE]:
        namespace = f"t-story-{seed}-{secrets.token_hex(3)}"
        cluster.apply(namespace_object(namespace))
        stories.append(Story(seed, cluster, namespace, Repository(tmp_path / str(seed))))
        request.addfinalizer(stories[-1].close)
        stories[-1].begin()
    for story in stories:
        eventually(story.is_settled)
        story.remember_uids()

    killed_at, *rests = random.Random(first).sample(range(STEPS), 4)
    for step in range(STEPS):
        for story in stories:
            story.step()
        if step == killed_at:
            cluster.kill_forestay()
            cluster.start_forestay()
            for story in stories:  # a replica that starts has no work until the leases of the last have ended
                eventually(story.is_served)
        if step in (*rests, STEPS - 1):
            for story in stories:
                eventually(story.runs_nothing_rejected)

    for story in stories:
        story.end()
    for story in stories:
        eventually(story.is_settled)
        story.check()
