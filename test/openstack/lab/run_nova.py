"""run_nova.py COMMAND [ARG...]: the same as nova-COMMAND."""
import importlib, os, sys
import nova.cmd  # first: it applies eventlet's monkey patches
from oslo_utils import netutils

# Nova finds its default address by connecting a UDP socket to an outside one.
netutils.get_my_ipv4 = lambda: "127.0.0.1"

command = sys.argv.pop(1)
sys.argv[0] = "nova-" + command
module = importlib.import_module("nova.cmd." + command.replace("-", "_"))
if command == "compute":
    # As with libvirt, let the node's name differ from the service host.
    from nova.virt.fake import FakeDriver
    FakeDriver.get_available_nodes = lambda *_, **__: [os.environ["LAB_NODE"]]
sys.exit(module.main())
