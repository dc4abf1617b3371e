import importlib
import pkgutil

import forestay.api
from forestay.api.model import Kind
from forestay.server.kinds import all_kinds


def test_every_kind_that_has_a_model_is_listed_in_order():
    modules = pkgutil.iter_modules(forestay.api.__path__, "forestay.api.")
    values = (value for module in modules for value in vars(importlib.import_module(module.name)).values())
    defined = {value for value in values if isinstance(value, Kind)}
    assert all_kinds() == sorted(defined, key=lambda kind: kind.name)
