"""Put the values of Secrets that were kept into a new render, in place of those that the chart generated.

The render is stored like this, so repairs, rollbacks and hooks all write the password that the data knows.
"""

import base64
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice, product
from typing import Any

import bcrypt

from forestay.api.content import Manifest, Release, Unarranged
from forestay.api.model import Json
from forestay.kube.objects import ObjectRef, dig

SecretData = dict[str, bytes]

_SHORTEST_COPY = 8  # a shorter value could turn up in other text by chance
# As Helm's `htpasswd` and `bcrypt` make it. The cost is fixed, so no chart can make a check slow.
_SALTED_HASH = re.compile(rb"\$2a\$10\$[./A-Za-z0-9]{53}")
_LONGEST_PASSWORD = 72
_MOST_HASH_CHECKS = 100


def secrets_in(releases: Iterable[Release], namespace: str) -> dict[ObjectRef, SecretData]:
    """The Secrets that charts rendered, hooks included. Nothing but a chart generates values."""
    manifests = (
        each for release in releases if release.all_charts for each in (*release.objects, *release.hooks)
    )
    return {ref: data_of(each.body) for each in manifests if (ref := _secret_ref(each.body, namespace))}


def data_of(secret: Json) -> SecretData:
    """What is malformed is left out here, and reported when the content is built."""
    data = {}
    for field, decode in (("data", base64.b64decode), ("stringData", str.encode)):
        for key, text in secret[field].items() if isinstance(secret.get(field), dict) else ():
            with suppress(ValueError, TypeError):
                data[key] = decode(text)
    return data


def values_to_keep(
    live: Mapping[ObjectRef, SecretData],
    first: Mapping[ObjectRef, SecretData],
    second: Mapping[ObjectRef, SecretData],
) -> dict[ObjectRef, SecretData]:
    """The `live` values that two renders show to be generated, and that the source has no part in."""
    pairs = {
        (ref, key): (first[ref][key], second.get(ref, {}).get(key, b"")) for ref in live for key in live[ref]
    }
    generated = {place: pair for place, pair in pairs.items() if pair[0] != pair[1]}

    unsalted = {place: [_SALTED_HASH.sub(b"", each) for each in pair] for place, pair in generated.items()}
    random = {one: two for one, two in unsalted.values() if one != two}

    def is_composed(value: bytes, other: bytes) -> bool:
        """As a connection string is. It gets the kept password, and the rest as the source now has it."""
        parts = {one: two for one, two in random.items() if one != value and len(one) >= _SHORTEST_COPY}
        return bool(_replaced(value, parts) == other)

    own = {place for place, pair in unsalted.items() if not is_composed(*pair)}
    # A salted hash differs in each render, also of a password that the source sets and may have changed.
    hashes = [
        (place, each) for place, (value, _) in generated.items() for each in _SALTED_HASH.findall(value)
    ]
    passwords = [each for each in random if len(each) <= _LONGEST_PASSWORD]
    for (place, hashed), password in islice(product(hashes, passwords), _MOST_HASH_CHECKS):
        with suppress(ValueError):  # it only looks like a hash
            if place not in own and bcrypt.checkpw(password, hashed):
                own.add(place)
    kept = {ref: {key: old for key, old in data.items() if (ref, key) in own} for ref, data in live.items()}
    return {ref: data for ref, data in kept.items() if data}


def with_kept_values(release: Release, kept: Mapping[ObjectRef, SecretData], namespace: str) -> Release:
    """Also replaces the copies of a generated value elsewhere in the release, as in a connection string."""
    rendered = {ref: data for ref, data in secrets_in([release], namespace).items() if ref in kept}
    if not rendered:
        return release
    values = {(key, data[key]): old for ref, data in rendered.items() for key, old in kept[ref].items()}
    copies = {new: old for (_, new), old in values.items() if len(new) >= _SHORTEST_COPY}
    texts = {_encoded(new): _encoded(old) for new, old in copies.items()}
    for new, old in copies.items():
        with suppress(UnicodeDecodeError):
            texts[new.decode()] = old.decode()

    def restored(manifest: Manifest) -> Manifest:
        body = _replaced(manifest.body, texts)
        if ref := _secret_ref(manifest.body, namespace):
            before = data_of(body)
            after = {key: _replaced(value, copies) for key, value in before.items()} | kept.get(ref, {})
            body = _with_data(body, {key: after[key] for key in before if after[key] != before[key]})
        return manifest.model_copy(update={"body": body})

    def both(holder: Release | Unarranged) -> dict[str, Any]:
        return {"objects": [*map(restored, holder.objects)], "hooks": [*map(restored, holder.hooks)]}

    masked = sorted(
        {*release.secret_strings, *(text for text in texts.values() if len(text) >= _SHORTEST_COPY)}
    )
    original = release.unarranged and release.unarranged.model_copy(update=both(release.unarranged))

    def restored_chart(chart: Release) -> Release:
        """The next render starts from this. Kustomize may rename its Secrets, so their values tell them."""
        own = {
            ref: {key: values[key, new] for key, new in data.items() if (key, new) in values}
            for ref, data in secrets_in([chart], namespace).items()
        }
        return with_kept_values(chart, own, namespace)

    rest = {"unarranged": original, "listed_charts": [*map(restored_chart, release.listed_charts)]}
    return release.model_copy(update=both(release) | rest | {"secret_strings": masked})


def _secret_ref(body: Json, namespace: str) -> ObjectRef | None:
    name, home = dig(body, "metadata", "name"), dig(body, "metadata", "namespace") or namespace
    is_secret = (body.get("apiVersion"), body.get("kind")) == ("v1", "Secret")
    is_named = isinstance(name, str) and isinstance(home, str)
    return ObjectRef("", "Secret", home, name) if is_secret and is_named else None


def _with_data(secret: Json, data: SecretData) -> Json:
    if not data:
        return secret
    result = secret | {"data": (secret.get("data") or {}) | {key: _encoded(data[key]) for key in data}}
    if texts := secret.get("stringData"):
        result["stringData"] = {key: text for key, text in texts.items() if key not in data}
    return result


def _replaced(value: Any, replacements: Mapping[Any, Any]) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(item, replacements) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, replacements) for item in value]
    if isinstance(value, str | bytes):
        for new in sorted(replacements, key=len, reverse=True):  # one value may hold another
            value = value.replace(new, replacements[new])
    return value


def _encoded(value: bytes) -> str:
    return base64.b64encode(value).decode()
