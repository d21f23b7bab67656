"""Holds real replies against an OpenAPI 3.1 document in spec/.

api = Document("logd.openapi.yaml")
api.check("GET", "/v1/runs?limit=1", reply)  # reply has status, headers and body.
"""

import json
import re

import jsonschema
import yaml

from support import programs


class Document:
    def __init__(self, name):
        self.root = yaml.safe_load((programs.REPOSITORY / "spec" / name).read_text())
        self.seen = set()

    def resolve(self, node):
        while "$ref" in node:
            target = self.root
            for part in node["$ref"].removeprefix("#/").split("/"):
                target = target[part]
            node = target
        return node

    def operations(self):
        return {
            (method.upper(), template)
            for template, item in self.root["paths"].items()
            for method in item.keys() & {"get", "post"}
        }

    def template(self, path):
        """The first that matches. A parameter whose name ends in "path" may hold slashes."""
        for template in self.root["paths"]:
            pattern = re.sub(r"\{\w*\}", "[^/]+", re.sub(r"\{\w*path\}", ".+", template))
            if re.fullmatch(pattern, path.partition("?")[0]):
                return template
        raise AssertionError(f"{path} is not described")

    def check(self, method, path, reply):
        template = self.template(path)
        responses = self.root["paths"][template][method.lower()]["responses"]
        where = f"{method} {path} -> {reply.status}"
        assert str(reply.status) in responses, f"{where} is not described: {reply.body[:300]}"
        response = self.resolve(responses[str(reply.status)])
        for name, header in response.get("headers", {}).items():
            assert name in reply.headers or not header.get("required"), f"{where} lacks {name}"
        media_type = reply.headers.get_content_type()
        content = response.get("content", {})
        assert media_type in content or "*/*" in content, f"{where} has the type {media_type}"
        if schema := content.get(media_type, {}).get("schema"):
            value = json.loads(reply.body) if media_type.endswith("json") else reply.body.decode()
            with_components = schema | {"components": self.root["components"]}
            jsonschema.Draft202012Validator(with_components).validate(value)
        self.seen.add((method, template))
        return reply
