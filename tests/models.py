"""Models with their networks, for tests that need no Trainer."""

from roadrisk.lightning_modules import find_model


def build(architecture, options, inputs):
    module = find_model(architecture)(inputs=inputs, **options)
    module.configure_model()
    return module
