//! Workledger, over its HTTP API.

mod http;
mod read;

use std::collections::BTreeMap;
use std::time::Duration;

use hivebus_contracts::ledger::{
    BLOB_BYTES, Blob, Cause, Content, Edit, NewWorkOrder, Note, Project, Reference, Selection,
    WorkOrder, check_name,
};
use hivebus_protocol::{Digest, Json, Time};
use serde::Serialize;
use serde_json::{Value, json};
use ureq::http::{Method, header};
use url::Url;

use self::http::{Body, Http};
use crate::ledger::{check_not_held, edited};
use crate::{Author, Ledger, Result};

/// Bytes in an idempotency key that Workledger takes.
const KEY_BYTES: usize = 128;

/// Notes that are asked for at once: all that a reply could hold.
const NOTES: &str = "1000";

/// A Workledger. All names share one key to it, so claims are checked here too.
#[derive(Debug)]
pub struct Outside(Http);

impl Outside {
    /// How long a call may take by default. A hosted ledger that starts cold takes up to 10 s.
    pub const TIMEOUT: Duration = Duration::from_secs(15);

    /// The ledger that the `WORKLEDGER_*` variables name, if they hold a key. No call is made.
    pub fn configure(
        variable: impl Fn(&str) -> Option<String>,
        timeout: Duration,
    ) -> Result<Option<Self>> {
        let variable = |name| Some(variable(name)?.trim().to_owned()).filter(|set| !set.is_empty());
        let Some(key) = variable("WORKLEDGER_API_KEY") else { return Ok(None) };
        let host = || variable("WORKLEDGER_HOST").map(|host| format!("https://{host}"));
        let url = variable("WORKLEDGER_URL").or_else(host).ok_or_else(|| {
            Cause::Invalid
                .because("WORKLEDGER_API_KEY is set, so set WORKLEDGER_URL or WORKLEDGER_HOST too")
        })?;
        Http::new(&url, &key, timeout).map(Self).map(Some)
    }

    fn get(&self, url: &Url) -> Result<Value> {
        let response = self.0.call(Method::GET, url, Body::None)?;
        serde_json::from_slice(response.body()).map_err(|_| {
            Cause::Refused.because(format!("{} is not JSON; check WORKLEDGER_URL", url.path()))
        })
    }

    /// A reply that is not JSON reads as an empty one, since the write itself succeeded.
    fn send(&self, method: Method, url: &Url, body: &impl Serialize) -> Result<Value> {
        let response = self.0.call(method, url, Body::Json(Json::of(body).text().into()))?;
        Ok(serde_json::from_slice(response.body()).unwrap_or_default())
    }

    fn at(&self, which: &Reference, below: &[&str]) -> Result<Url> {
        check_name("a project", &which.project)?;
        let id = which.id.to_string();
        Ok(self.0.url(["wo", &which.project, &id].into_iter().chain(below.iter().copied())))
    }

    fn of_project<'a>(&self, route: &'a str, project: &'a str, below: &'a str) -> Result<Url> {
        check_name("a project", project)?;
        let below = Some(below).filter(|below| !below.is_empty());
        below.iter().try_for_each(|below| check_name("a blob's key", below))?;
        Ok(self
            .0
            .url([route, project].into_iter().chain(below.into_iter().flat_map(|b| b.split('/')))))
    }

    /// The work order, and the fields that make a write depend on it being unchanged.
    fn current(&self, which: &Reference) -> Result<(WorkOrder, Value)> {
        let reply = self.get(&self.at(which, &[])?)?;
        let odd = || Cause::Refused.because(format!("Workledger's {which} lacks an id or a title"));
        let order = read::work_order(&reply, &which.project).ok_or_else(odd)?;
        let mut guard = json!({});
        for field in ["rev", "content_hash"] {
            if let Some(value) = read::bare_work_order(&reply).get(field) {
                guard[format!("expected_{field}")] = value.clone();
            }
        }
        Ok((order, guard))
    }

    fn write(
        &self,
        method: Method,
        which: &Reference,
        below: &[&str],
        body: &Value,
    ) -> Result<WorkOrder> {
        let reply = self.send(method, &self.at(which, below)?, body)?;
        read::work_order(&reply, &which.project).map_or_else(|| self.work_order(which), Ok)
    }
}

impl Ledger for Outside {
    fn url(&self) -> Option<String> {
        Some(self.0.base.to_string())
    }

    fn work_orders(&self, selection: &Selection, now: Time) -> Result<Vec<WorkOrder>> {
        let Selection { project, words, status, unclaimed, skip, limit } = selection;
        let mut url = self.0.url([if words.is_some() { "search" } else { "wo" }]);
        let query = [("q", words), ("project", project), ("status", status)];
        for (name, value) in query.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)))
        {
            url.query_pairs_mut().append_pair(name, value);
        }
        let (reply, project) = (self.get(&url)?, project.as_deref().unwrap_or_default());
        let wanted = |order: &WorkOrder| {
            status.as_ref().is_none_or(|status| [status, ""].contains(&&*order.status))
                && (!unclaimed || (order.is_active() && order.holder(now).is_none()))
        };
        let orders = read::list(&reply)?.iter().filter_map(|item| read::work_order(item, project));
        Ok(orders.filter(wanted).skip(*skip).take(*limit).collect())
    }

    fn work_order(&self, which: &Reference) -> Result<WorkOrder> {
        self.current(which).map(|(order, _)| order)
    }

    fn create(&self, new: &NewWorkOrder, by: &Author) -> Result<WorkOrder> {
        #[derive(Serialize)]
        struct Keyed<'a> {
            #[serde(flatten)]
            new: &'a NewWorkOrder,
            idempotency_key: String,
        }
        let keyed = Keyed { new, idempotency_key: acceptable(&by.key) };
        let reply = self.send(Method::POST, &self.0.url(["wo"]), &keyed)?;
        let odd = "Workledger's reply to a create lacks an id or a title";
        let order =
            read::work_order(&reply, &new.project).ok_or(Cause::Unavailable.because(odd))?;
        Cause::Refused.unless(order.project.eq_ignore_ascii_case(&new.project), || {
            format!(
                "Workledger answered with {}, which is not in {}",
                order.reference(),
                new.project
            )
        })?;
        // An earlier request made it, perhaps with other words.
        let known = reply["created"] == false || reply["deduplicated"] == true;
        if known && order.sections.is_empty() {
            self.work_order(&order.reference()).or(Ok(order))
        } else {
            Ok(order)
        }
    }

    fn update(&self, which: &Reference, edit: &Edit, by: &Author) -> Result<WorkOrder> {
        let (old, mut body) = self.current(which)?;
        check_not_held(&old, by)?;
        if edited(&old, edit, by)? == old {
            return Ok(old);
        }
        // Whether it merges sections or replaces them all, sending them all loses none.
        let mut sections = old.sections;
        sections.extend(edit.sections.clone());
        let fields = [
            ("status", json!(edit.status)),
            ("priority", json!(edit.priority)),
            ("sections", json!(Some(sections).filter(|_| !edit.sections.is_empty()))),
            ("closure_no_code", json!(edit.no_code.then_some(true))),
            ("claim_actor", json!(by.name)),
        ];
        for (name, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
            body[name] = value;
        }
        self.write(Method::PATCH, which, &[], &body)
    }

    fn claim(&self, which: &Reference, minutes: u32, by: &Author) -> Result<WorkOrder> {
        let (old, mut body) = self.current(which)?;
        check_not_held(&old, by)?;
        if by.again && old.holder(by.at) == Some(&by.name) {
            return Ok(old);
        }
        (body["claimed_by"], body["lease_minutes"]) = (json!(by.name), json!(minutes));
        self.write(Method::POST, which, &["claim"], &body)
    }

    fn release(&self, which: &Reference, by: &Author) -> Result<WorkOrder> {
        let (old, mut body) = self.current(which)?;
        check_not_held(&old, by)?;
        let Some(holder) = &old.claimed_by else { return Ok(old) };
        (body["claimed_by"], body["claim_actor"]) = (json!(holder), json!(holder));
        self.write(Method::POST, which, &["release"], &body)
    }

    fn notes(&self, which: &Reference) -> Result<Vec<Note>> {
        let mut url = self.at(which, &["notes"])?;
        url.query_pairs_mut().append_pair("limit", NOTES).append_pair("order", "asc");
        Ok(read::list(&self.get(&url)?)?.iter().map(|note| read::note(note, which)).collect())
    }

    fn add_note(&self, which: &Reference, content: &str, by: &Author) -> Result<Note> {
        let key = acceptable(&by.key);
        let body = json!({ "content": content, "idempotency_key": key, "claim_actor": by.name });
        let reply = match self.send(Method::POST, &self.at(which, &["note", "idempotent"])?, &body)
        {
            // An older ledger has only a route that would add the note twice.
            Err(failure) if failure.cause == Cause::NotFound => {
                let earlier = if by.again { self.notes(which)? } else { Vec::new() };
                if let Some(note) = earlier.into_iter().rfind(|note| note.content == content) {
                    return Ok(note);
                }
                self.send(Method::POST, &self.at(which, &["note"])?, &body)?
            }
            reply => reply?,
        };
        Ok(Note { content: content.into(), ..read::note(&reply, which) })
    }

    fn blob(&self, project: &str, key: &str) -> Result<Blob> {
        check_name("a blob's key", key)?;
        let response =
            self.0.call(Method::GET, &self.of_project("blob", project, key)?, Body::None)?;
        let kind = response.headers().get(header::CONTENT_TYPE);
        let is_json = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
        let wrapper = serde_json::from_slice::<Value>(response.body()).unwrap_or_default();
        let wrapped = wrapper["content"].as_str().filter(|_| is_json && wrapper["key"] == key);
        let bytes = wrapped.map_or(&response.body()[..], str::as_bytes);
        Cause::Refused.unless(bytes.len() <= BLOB_BYTES, || {
            format!(
                "the blob has more than {BLOB_BYTES} bytes; fetch it with Workledger's own client"
            )
        })?;
        Ok(Blob { project: project.into(), key: key.into(), rev: 0, content: Content::of(bytes) })
    }

    fn blob_keys(&self, project: &str) -> Result<Vec<String>> {
        let reply = self.get(&self.of_project("blob", project, "")?)?;
        let key = |item: &Value| read::text(item.get("key").or(item.get("name")).unwrap_or(item));
        Ok(read::list(&reply)?.iter().filter_map(key).collect())
    }

    fn put_blob(&self, project: &str, key: &str, content: &Content) -> Result<Blob> {
        self.0.call(
            Method::PUT,
            &self.of_project("blob", project, key)?,
            Body::Bytes(content.bytes()?),
        )?;
        Ok(Blob { project: project.into(), key: key.into(), rev: 0, content: content.clone() })
    }

    fn project(&self, project: &str) -> Result<Project> {
        let reply = self.get(&self.of_project("projects", project, "meta")?)?;
        let meta = read::entries(read::inner(&reply, &["meta", "metadata"]));
        Ok(Project { project: project.into(), rev: 0, meta })
    }

    fn set_project(&self, project: &str, meta: &BTreeMap<String, String>) -> Result<Project> {
        self.send(Method::PATCH, &self.of_project("projects", project, "meta")?, meta)?;
        let set = || Project { project: project.into(), rev: 0, meta: read::entries(&json!(meta)) };
        Ok(self.project(project).unwrap_or_else(|_| set()))
    }
}

/// `key`, or its digest if Workledger would refuse it.
fn acceptable(key: &str) -> String {
    match key.len() <= KEY_BYTES && key.bytes().all(|byte| byte.is_ascii_graphic()) {
        true => key.into(),
        false => Digest::of(key.as_bytes()).to_string(),
    }
}
