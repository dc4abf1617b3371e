from forestay.storage import legacies
from forestay.storage.layout import Key


async def test_a_namespace_keeps_only_its_latest_notes(storage, monkeypatch):
    monkeypatch.setattr(legacies, "MOST_IN_A_NAMESPACE", 2)
    keys = [Key("applications", *place.split("/")) for place in ("shop-eu/a", "shop/a", "shop/b", "shop/c")]
    for key in (*keys, keys[-1]):
        await storage.legacies.change(key, lambda old: old + b"x")
    assert [await storage.legacies.read(key) for key in keys] == [b"x", b"", b"x", b"xx"]
