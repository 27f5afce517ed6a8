"""run_wsgi.py PORT MODULE FACTORY: serve a WSGI application on loopback."""
import importlib, socketserver, sys
from wsgiref import simple_server

class Server(socketserver.ThreadingMixIn, simple_server.WSGIServer):
    daemon_threads = True
    request_queue_size = 128

port, module, factory = sys.argv[1:]
del sys.argv[1:]  # oslo.config would parse them
app = getattr(importlib.import_module(module), factory)()
simple_server.make_server("127.0.0.1", int(port), app, Server).serve_forever()
