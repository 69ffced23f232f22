import pytest
from jsonschema import validate as validate_json
from openapi_spec_validator import validate

from groundglass.imaging.window import lung_window
from tests.phantom import chest, named, picture, volume
from tests.support import form


@pytest.fixture
def description(client):
    return client.get("/api/v1/openapi.json").json


def test_it_is_valid_and_covers_the_api(description, app):
    validate(description)
    routes = {rule.rule for rule in app.url_map.iter_rules() if rule.endpoint.startswith("api.")}
    assert routes - description["paths"].keys() == {"/api/v1/openapi.json"}
    body = description["paths"]["/api/v1/readings"]["post"]["requestBody"]["content"]["multipart/form-data"]
    assert all(field["description"] for field in body["schema"]["properties"].values())


def test_real_answers_fit_it(description, client):
    uploads = [named(volume(7, "left")) | {"a.png": picture(lung_window(chest(0.3)))}, {"a": b"%PDF"}, {}]
    answers = [client.get("/healthz"), client.get("/api/v1/models")]
    answers += [client.post("/api/v1/readings", data=form(files)) for files in uploads]
    assert [answer.status_code for answer in answers] == [200, 200, 200, 422, 400]
    for answer in answers:
        documented = description["paths"][answer.request.path][answer.request.method.lower()]["responses"]
        schema = documented[str(answer.status_code)]["content"]["application/json"]["schema"]
        validate_json(answer.json, schema | {"components": description["components"]})
