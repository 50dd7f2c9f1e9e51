"""The systems that can be put under test. Each is a `foveal.measure.suites.scene.System`."""
