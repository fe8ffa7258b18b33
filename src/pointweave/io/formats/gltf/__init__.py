"""glTF and GLB."""

from pointweave.io.formats.gltf.document import companions
from pointweave.io.formats.gltf.scene import read

__all__ = ["companions", "read"]
