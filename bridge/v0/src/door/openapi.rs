//! The OpenAPI document, made from the table of routes and the handlers' types.

use schemars::Schema;
use schemars::generate::{SchemaGenerator, SchemaSettings};
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use super::routes::Route;
use crate::reply::Failed;

pub(super) fn document<'a>(routes: impl Iterator<Item = &'a Route>) -> Value {
    // The types have defaults so that a missing field gets v0's error, not because it is optional.
    let without_defaults = RecursiveTransform(|schema: &mut Schema| _ = schema.remove("default"));
    let mut schemas = SchemaSettings::draft2020_12()
        .for_serialize()
        .with(|settings| settings.definitions_path = "/components/schemas".into())
        .with_transform(without_defaults)
        .into_generator();
    let mut paths = json!({});
    for route in routes {
        paths[route.path][route.method.as_str().to_lowercase()] = operation(route, &mut schemas);
    }
    json!({
        "openapi": "3.1.0",
        "info": { "title": "hivebus", "version": env!("CARGO_PKG_VERSION") },
        "paths": paths,
        "components": {
            "schemas": schemas.take_definitions(true),
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    })
}

fn operation(route: &Route, schemas: &mut SchemaGenerator) -> Value {
    let content = |schema: Schema| json!({ "application/json": { "schema": schema } });
    let text = json!({ "type": "string" });
    let names = route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let ids =
        names.map(|name| json!({ "name": name, "in": "path", "required": true, "schema": text }));
    let query = route.query.iter().map(|(name, meaning)| {
        json!({ "name": name, "in": "query", "description": meaning, "schema": text })
    });
    let failed = content(schemas.subschema_for::<Failed>());
    let mut operation = json!({
        "summary": route.summary,
        "parameters": ids.chain(query).collect::<Value>(),
        "responses": {
            route.success.as_str(): { "description": route.success.canonical_reason() },
            "default": { "description": "The request was not carried out", "content": failed },
        },
    });
    if let Some(role) = route.role {
        operation["security"] = json!([{ "token": [role] }]);
    }
    if let Some(request) = route.request {
        operation["requestBody"] =
            json!({ "required": true, "content": content(request(schemas)) });
    }
    if let Some(response) = route.response {
        operation["responses"][route.success.as_str()]["content"] = content(response(schemas));
    }
    operation
}
