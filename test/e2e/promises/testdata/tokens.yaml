# Every key of a tokens file. The hash is that of "a-viewer-token-for-tests".
tokens:
  - {name: dcim, role: maintenance, token: a-maintenance-token-for-tests, hubs: [default], states: [manual, ""]}
  - {name: reader, role: viewer, sha256: 878b617ba67e13f601a72f7289e9ee11817aa041a40d5972b3141f8d108bb39f}
