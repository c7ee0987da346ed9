"""The SDK rewords each kind of refusal that the real API server gives. None of these objects is stored."""

import pytest

from sandboxrun import InvalidRequestError

RUNS = [
    ({"command": ["true"]}, "spec: set exactly one of code and command."),
    ({"session_name": "a", "image": "b"}, "spec.image comes from the session: remove it, or sessionName."),
    ({"memory": "1GB"}, "spec.resources.memory must be a quantity such as 512Mi or 2Gi."),
    ({"outputs": ["../a"]}, "spec.outputs[0] must not contain '..'."),
    ({"outputs": [""]}, "spec.outputs[0] must not be empty."),
    ({"processes": 1}, "spec.resources.processes is 1: it must be at least 8."),
    ({"timeout_seconds": 10**6}, "spec.timeoutSeconds is 1000000: it must be at most 604800."),
    ({"timeout_seconds": 1.5}, "spec.timeoutSeconds must be a whole number."),
    ({"args": ["a"] * 300}, "spec.args has 300 items: it may have at most 256."),
    ({"size": "a" * 64}, "spec.size is too long: it may have at most 63 characters."),
    ({"image": "a: b"}, 'spec.image is "a: b": use an image\'s name, such as'),
    ({"network": "Open"}, 'spec.network.mode is "Open": use one of "None", "Loopback", "Proxy".'),
    ({"mounts": [{"path": "/a"}]}, "spec.mounts[0].claimName is required."),
    ({"mounts": [{"claimName": "a", "path": "/a"}] * 2}, 'spec.mounts[1] has the same path, "/a", as an earlier item.'),
    ({"mounts": [{"claim": "a", "path": "/a"}]}, "There is no field spec.mounts[0].claim."),
    ({"labels": {"a": "b c"}}, 'metadata.labels cannot have "b c": a valid label must be'),
    ({"labels": {"a": 1}}, "metadata.labels takes only text."),
]


def test_each_refusal_names_the_field_and_the_fault(common):
    with common.client() as client:
        for options, words in RUNS:
            with pytest.raises(InvalidRequestError) as raised:
                client.run("1", **options)
            assert words in raised.value.message
            assert not any(raw in raised.value.message for raw in ("Invalid value", "in body", "<nil>", "regex"))
