//! Holds the stand-in, and whoever calls it, to GitHub's own description of its API.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};

use boon::{Compiler, SchemaIndex, Schemas};
use serde_json::{Map, Value, json};

use crate::forge::http::installed;

static DESCRIPTION: LazyLock<Value> = LazyLock::new(|| {
    serde_json::from_slice(&std::fs::read(installed("github.json")).unwrap()).unwrap()
});

static COMPILED: Mutex<BTreeMap<String, Arc<Schema>>> = Mutex::new(BTreeMap::new());

/// One method on one path.
pub struct Operation {
    /// GitHub's name for it, such as `pulls/merge`.
    pub id: &'static str,
    /// What stood for each of the path's parameters.
    pub arguments: BTreeMap<String, String>,
    described: &'static Value,
}

struct Schema {
    plain: Value,
    compiled: (Schemas, SchemaIndex),
}

impl Operation {
    /// Of the described paths that fit, the one with the fewest parameters.
    pub fn find(method: &str, path: &str) -> Result<Self, String> {
        let (method, given) = (method.to_lowercase(), path.split('/').collect::<Vec<_>>());
        let fit = |(template, methods): (&String, &'static Value)| {
            let (mut arguments, parts) = (BTreeMap::new(), template.split('/'));
            let described =
                methods.get(&method).filter(|_| parts.clone().count() == given.len())?;
            for (part, given) in parts.zip(&given) {
                if part.starts_with('{') {
                    let decoded = url::form_urlencoded::parse(given.as_bytes()).next()?.0;
                    arguments.insert(part.trim_matches(['{', '}']).into(), decoded.into());
                } else if part != *given {
                    return None;
                }
            }
            Some(Self { id: described["operationId"].as_str()?, arguments, described })
        };
        let fitting = DESCRIPTION["paths"].as_object().unwrap().iter().filter_map(fit);
        fitting
            .min_by_key(|found| found.arguments.len())
            .ok_or(format!("GitHub has no {method} {path}"))
    }

    pub fn check_request(
        &self,
        query: &BTreeMap<String, String>,
        body: &Value,
    ) -> Result<(), String> {
        for (name, text) in query.iter().chain(&self.arguments) {
            let mut parameters =
                self.described["parameters"].as_array().into_iter().flatten().map(resolved);
            let parameter = parameters.find(|parameter| parameter["name"] == **name);
            let schema = &parameter.ok_or(format!("{} takes no {name}", self.id))?["schema"];
            let number = text.parse::<u64>().ok().filter(|_| schema["type"] == "integer");
            self.schema(name, schema).check(&number.map_or(json!(text), |number| json!(number)))?;
        }
        match self.described.pointer("/requestBody/content/application~1json/schema") {
            Some(schema) => {
                let schema = self.schema("request", schema);
                completed(&schema.plain, body).and_then(|_| schema.check(body))
            }
            None if body.is_null() => Ok(()),
            None => Err(format!("{} takes no body", self.id)),
        }
    }

    /// `body`, with the required fields that the stand-in has no use for.
    pub fn complete_reply(&self, status: u16, body: &Value) -> Result<Value, String> {
        let status = status.to_string();
        let described = self.described["responses"]
            .get(&status)
            .ok_or(format!("{} gives no {status}", self.id))?;
        let Some(schema) = resolved(described).pointer("/content/application~1json/schema") else {
            return Ok(body.clone());
        };
        let schema = self.schema(&status, schema);
        let whole = completed(&schema.plain, body)?;
        schema.check(&whole).map(|()| whole)
    }

    fn schema(&self, part: &str, described: &'static Value) -> Arc<Schema> {
        let compile = || {
            let (plain, mut schemas, mut compiler) =
                (plain(described), Schemas::new(), Compiler::new());
            compiler.add_resource("urn:github:schema", plain.clone()).unwrap();
            let index = compiler.compile("urn:github:schema", &mut schemas).unwrap();
            Arc::new(Schema { plain, compiled: (schemas, index) })
        };
        COMPILED
            .lock()
            .unwrap()
            .entry(format!("{} {part}", self.id))
            .or_insert_with(compile)
            .clone()
    }
}

impl Schema {
    fn check(&self, value: &Value) -> Result<(), String> {
        self.compiled.0.validate(value, self.compiled.1).map_err(|error| format!("{error:#}"))
    }
}

fn resolved(node: &'static Value) -> &'static Value {
    node["$ref"].as_str().map_or(node, |to| resolved(DESCRIPTION.pointer(&to[1..]).unwrap()))
}

/// OpenAPI's schema as JSON Schema, with no references, no prose, and `nullable` spelled out.
fn plain(node: &'static Value) -> Value {
    let node = resolved(node);
    let mut schema = Map::new();
    for (key, value) in node.as_object().unwrap() {
        let value = match (key.as_str(), value) {
            ("properties", Value::Object(all)) => {
                all.iter().map(|(name, one)| (name.clone(), plain(one))).collect()
            }
            ("oneOf" | "anyOf" | "allOf", Value::Array(all)) => all.iter().map(plain).collect(),
            ("items" | "additionalProperties", Value::Object(_)) => plain(value),
            ("description" | "example" | "examples" | "title", _) => continue,
            _ => value.clone(),
        };
        schema.insert(key.clone(), value);
    }
    if node["nullable"] == true {
        json!({"anyOf": [{"type": "null"}, schema]})
    } else {
        schema.into()
    }
}

/// Adds what is required, and refuses a field that is not described: a schema would let a typo by.
fn completed(schema: &Value, value: &Value) -> Result<Value, String> {
    let choices = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
    if let Some(choices) = choices.filter(|_| schema.get("properties").is_none()) {
        let tried: Vec<_> = choices.iter().map(|choice| completed(choice, value)).collect();
        return tried.iter().find(|tried| tried.is_ok()).unwrap_or(&tried[tried.len() - 1]).clone();
    }
    if let Some(parts) = schema["allOf"].as_array() {
        let fields = parts.iter().flat_map(|part| part["properties"].as_object().unwrap().clone());
        let required = parts.iter().filter_map(|part| part["required"].as_array()).flatten();
        let (fields, required): (Value, Value) = (fields.collect(), required.cloned().collect());
        return completed(&json!({"properties": fields, "required": required}), value);
    }
    match value {
        _ if schema["type"] == "null" && !value.is_null() => Err("it is not null".into()),
        Value::Array(items) => items.iter().map(|item| completed(&schema["items"], item)).collect(),
        Value::Object(given) => {
            let mut whole = Map::new();
            for (name, value) in given {
                let field =
                    schema["properties"].get(name).ok_or(format!("{name} is not described"))?;
                whole.insert(name.clone(), completed(field, value)?);
            }
            for name in
                schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
            {
                whole.entry(name).or_insert_with(|| blank(&schema["properties"][name]));
            }
            Ok(whole.into())
        }
        _ if schema["enum"].as_array().is_some_and(|all| !all.contains(value)) => {
            Err(format!("{value} is not described"))
        }
        _ => Ok(value.clone()),
    }
}

fn blank(schema: &Value) -> Value {
    if let Some(first) = schema["anyOf"].get(0).or(schema["oneOf"].get(0)) {
        return blank(first);
    }
    schema["enum"].get(0).cloned().unwrap_or_else(|| match schema["type"].as_str() {
        Some("string") => json!(""),
        Some("integer" | "number") => json!(0),
        Some("boolean") => json!(false),
        Some("array") => json!([]),
        Some("object") => completed(schema, &json!({})).unwrap(),
        _ => Value::Null,
    })
}

#[test]
#[ignore = "needs GitHub's API description; run tests/run"]
fn what_github_does_not_describe_is_refused() {
    let merge = Operation::find("PUT", "/repos/o/r/pulls/1/merge").unwrap();
    let none = BTreeMap::new();
    assert_eq!(merge.check_request(&none, &json!({"sha": "a", "merge_method": "squash"})), Ok(()));
    assert!(merge.check_request(&none, &json!({"head_commit_id": "a"})).is_err());
    assert!(merge.check_request(&none, &json!({"merge_method": "octopus"})).is_err());
    assert!(merge.check_request(&[("limit".into(), "1".into())].into(), &json!({})).is_err());
    assert!(merge.complete_reply(200, &json!({"merged": "yes"})).is_err());
    assert!(merge.complete_reply(418, &json!({})).is_err());
    assert!(Operation::find("POST", "/repos/o/r/pulls/1/merge").is_err());
}
