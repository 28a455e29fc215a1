import pytest

from shared.api import keys
from shared.api.feature_list import KEYS
from shared.api.known_keys import advice
from shared.api.resource import ANCHORS


@pytest.mark.parametrize("name", ["lifetime", "expires-at", "expiry", "timeToLive", "tll"])
def test_another_word_for_a_lifetime_leads_to_ttl(name):
    (said,) = advice(KEYS, ANCHORS.name, "annotations", [f"{keys.GROUP}/{name}"])
    assert said.endswith(f"the nearest known key is {keys.TTL}")
