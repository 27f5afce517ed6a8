"""Just enough Glance and Neutron for Nova to boot and move a server without a NIC."""
import json

IMAGE = dict(name="lab", status="active", visibility="public", size=1, min_ram=0,
             min_disk=0, disk_format="raw", container_format="bare", id=None)

def answer(path):
    last = path.rsplit("/", 1)[-1]
    if path == "/v2/schemas/image":
        return {"name": "image", "properties": {key: {} for key in IMAGE}}
    if path.startswith("/v2/images/"):
        return dict(IMAGE, id=last)
    if path.startswith("/v2.0/"):  # every Neutron collection is empty
        return {last.replace("-", "_"): []}

def application(environ, start_response):
    body = answer(environ["PATH_INFO"])
    start_response("200 OK" if body else "404 Not Found", [("Content-Type", "application/json")])
    return [json.dumps(body or {}).encode()]

def create():
    return application
