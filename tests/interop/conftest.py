from tests.rig.fixtures import rig

__all__ = ["rig"]
