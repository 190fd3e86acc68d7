//! What the stand-in does for each of GitHub's operations that it knows.

use hivebus_protocol::Time;
use serde_json::{Value, json};

use super::{APP, Call, State};

/// An issue, or the pull request that shares its number.
pub struct Issue {
    /// The fields that both have.
    shown: Value,
    events: Vec<Value>,
    reviews: Vec<Value>,
    pull: Option<Pull>,
}

struct Pull {
    branch: String,
    head: String,
    base: String,
    merged: Option<(String, Time)>,
}

type Answer = (u16, Value);

impl State {
    pub(super) fn route(&mut self, call: &Call) -> Result<Answer, String> {
        let Call { operation, body, login, .. } = call;
        let argument = |name: &str| operation.arguments.get(name).map_or("", String::as_str);
        let number = [argument("issue_number"), argument("pull_number")].concat();
        let index = number.parse::<usize>().map_or(0, |number| number - 1);
        if !number.is_empty() && index >= self.issues.len() {
            return Ok((404, json!({"message": "Not Found"})));
        }
        Ok(match operation.id {
            "users/get-authenticated" => (200, json!({"login": login, "type": "User"})),
            "apps/get-authenticated" => (200, json!({"id": APP, "slug": "hive"})),
            "apps/create-installation-access-token" => {
                let token = format!("ghs_{APP}_{}", hivebus_protocol::fresh_id(now()));
                self.tokens.insert(token.clone(), "hive[bot]".into());
                (201, json!({ "token": token }))
            }
            "repos/get-collaborator-permission-level" => {
                let level = [("ann", "admin"), ("bob", "write")]
                    .into_iter()
                    .find(|(login, _)| *login == argument("username"));
                (200, json!({"permission": level.map_or("read", |(_, level)| level)}))
            }
            "issues/create" => {
                let index = self.open(call, None);
                (201, self.issue(index))
            }
            "pulls/create" => self.open_pull(call),
            "pulls/get" => (200, self.pull(index, true)),
            "pulls/update" => {
                self.update(index, body);
                (200, self.pull(index, true))
            }
            "pulls/list-reviews" => (200, json!(self.issues[index].reviews)),
            "pulls/create-review" => {
                let state =
                    if body["event"] == "APPROVE" { "APPROVED" } else { "CHANGES_REQUESTED" };
                self.issues[index].reviews.push(json!({"state": state, "user": user(login)}));
                self.update(index, &json!({}));
                (200, json!({ "state": state }))
            }
            "pulls/merge" => self.merge(index, body),
            "pulls/list" | "issues/list-for-repo" => (200, self.list(call)),
            "issues/get" => (200, self.issue(index)),
            "issues/update" => {
                self.update(index, body);
                (200, self.issue(index))
            }
            "issues/list-events" => (200, json!(self.issues[index].events)),
            id if id.contains("label") => self.route_labels(call, index)?,
            id if id.contains("comment") => self.route_comments(call, &number)?,
            _ => self.route_checks(call)?,
        })
    }

    fn route_labels(&mut self, call: &Call, index: usize) -> Result<Answer, String> {
        let Call { operation, body, login, .. } = call;
        let mut labels = match operation.id {
            "issues/list-labels-for-repo" => return Ok((200, json!(self.labels))),
            "issues/create-label" => {
                self.labels.push(json!({"id": self.labels.len() + 1, "name": body["name"]}));
                return Ok((201, json!(self.labels.last())));
            }
            "issues/add-labels" | "issues/remove-label" => {
                self.issues[index].shown["labels"].as_array().unwrap().clone()
            }
            other => return Err(format!("the stand-in lacks {other}")),
        };
        labels.retain(|label| {
            label["name"].as_str() != operation.arguments.get("name").map(String::as_str)
        });
        for name in body["labels"].as_array().into_iter().flatten() {
            let label = json!({ "name": name });
            let event = json!({"event": "labeled", "actor": user(login), "label": label, "created_at": now()});
            self.issues[index].events.push(event);
            labels.push(label);
        }
        self.update(index, &json!({ "labels": labels }));
        Ok((200, labels.into()))
    }

    fn route_comments(&mut self, call: &Call, number: &str) -> Result<Answer, String> {
        let (url, body) = (format!("/repos/ann/app/issues/{number}"), &call.body["body"]);
        let since = call.query.get("since").map_or(Time::ZERO, |since| since.parse().unwrap());
        let is_recent = |comment: &&Value| {
            comment["updated_at"].as_str().unwrap().parse::<Time>().unwrap() >= since
        };
        let recent = self.comments.iter().filter(is_recent);
        Ok(match call.operation.id {
            "issues/list-comments-for-repo" => (200, recent.cloned().collect()),
            "issues/list-comments" => {
                (200, recent.filter(|comment| comment["issue_url"] == url).cloned().collect())
            }
            "issues/create-comment" => {
                let (id, at) = (self.comments.len() + 1, now());
                self.comments.push(json!({
                    "id": id, "body": body, "user": user(&call.login), "issue_url": url,
                    "created_at": at, "updated_at": at,
                }));
                (201, self.comments[id - 1].clone())
            }
            "issues/update-comment" => {
                let comment = &mut self.comments
                    [call.operation.arguments["comment_id"].parse::<usize>().unwrap() - 1];
                (comment["body"], comment["updated_at"]) = (body.clone(), json!(now()));
                (200, comment.clone())
            }
            other => return Err(format!("the stand-in lacks {other}")),
        })
    }

    fn route_checks(&mut self, call: &Call) -> Result<Answer, String> {
        let Call { operation, body, .. } = call;
        let commit = operation.arguments.get("ref").or(operation.arguments.get("sha"));
        let of_commit = |all: &[Value]| {
            all.iter().filter(|one| one["head_sha"] == json!(commit)).cloned().collect::<Value>()
        };
        Ok(match operation.id {
            "repos/create-commit-status" => {
                let commit = commit.unwrap().clone();
                let mut status = body.clone();
                status["creator"] = user(&call.login);
                self.statuses.insert(0, (commit, status.clone()));
                (201, status)
            }
            "repos/list-commit-statuses-for-ref" => {
                let statuses = self.statuses.iter().filter(|(of, _)| Some(of) == commit);
                (200, statuses.map(|(_, status)| status.clone()).collect())
            }
            "checks/create" => {
                let mut run = body.clone();
                run["app"] = json!({"id": if call.login == "ann" { 1 } else { 2 }});
                self.runs.retain(|old| {
                    ["name", "head_sha", "app"].iter().any(|key| old[key] != run[key])
                });
                self.runs.push(run.clone());
                (201, run)
            }
            "checks/list-for-ref" => (200, json!({"check_runs": of_commit(&self.runs)})),
            "checks/list-suites-for-ref" => (200, json!({"check_suites": of_commit(&self.suites)})),
            "repos/update-branch-protection" => {
                let contexts = body["required_status_checks"]["contexts"].as_array().unwrap();
                self.protection = Some(
                    contexts.iter().map(|name| json!({"context": name, "app_id": null})).collect(),
                );
                (200, json!({}))
            }
            "repos/get-branch" => {
                let checks = json!({"checks": self.protection.clone().unwrap_or_default()});
                (
                    200,
                    json!({"commit": {"sha": self.repository.tip(&operation.arguments["branch"])}, "protection": {"required_status_checks": checks}}),
                )
            }
            "repos/get-branch-rules" => {
                let parameters = json!({"required_status_checks": self.ruleset});
                (
                    200,
                    json!([{"type": "deletion"}, {"type": "required_status_checks", "parameters": parameters}]),
                )
            }
            other => return Err(format!("the stand-in lacks {other}")),
        })
    }

    /// Open pull requests follow their branches.
    pub(super) fn follow_branches(&mut self) {
        for (index, Issue { shown, pull, events, .. }) in self.issues.iter_mut().enumerate() {
            if let Some(pull) = pull.as_mut().filter(|_| shown["state"] == "open") {
                match self.repository.tip(&pull.branch) {
                    Some(head) if head == pull.head => continue,
                    Some(head) => {
                        if self
                            .repository
                            .git(&["merge-base", "--is-ancestor", &pull.head, &head])
                            .is_none()
                        {
                            events.push(
                                json!({"event": "head_ref_force_pushed", "created_at": now()}),
                            );
                        }
                        pull.head = head;
                    }
                    None => shown["state"] = json!("closed"),
                }
                self.repository.git(&[
                    "update-ref",
                    &format!("refs/pull/{}/head", index + 1),
                    &pull.head,
                ]);
            }
        }
    }

    fn open(&mut self, call: &Call, pull: Option<Pull>) -> usize {
        let number = self.issues.len() + 1;
        let shown = json!({
            "number": number, "state": "open", "title": call.body["title"], "body": call.body["body"],
            "user": user(&call.login), "labels": [], "updated_at": now(),
            "html_url": format!("https://github.invalid/ann/app/issues/{number}"),
        });
        self.issues.push(Issue { shown, events: Vec::new(), reviews: Vec::new(), pull });
        number - 1
    }

    fn open_pull(&mut self, call: &Call) -> Answer {
        let [branch, base] =
            ["head", "base"].map(|key| call.body[key].as_str().unwrap().to_owned());
        let mut open = self.issues.iter().filter(|issue| issue.shown["state"] == "open");
        let is_taken = open.any(|issue| {
            issue.pull.as_ref().is_some_and(|pull| pull.branch == branch && pull.base == base)
        });
        let Some(head) = self.repository.tip(&branch).filter(|_| !is_taken) else {
            return (422, json!({"message": "Validation Failed"}));
        };
        self.repository.git(&[
            "update-ref",
            &format!("refs/pull/{}/head", self.issues.len() + 1),
            &head,
        ]);
        let index = self.open(call, Some(Pull { branch, head, base, merged: None }));
        (201, self.pull(index, true))
    }

    fn update(&mut self, index: usize, changes: &Value) {
        let Issue { shown, pull, events, .. } = &mut self.issues[index];
        events.extend(
            changes.get("base").map(|_| json!({"event": "base_ref_changed", "created_at": now()})),
        );
        for (key, value) in changes.as_object().unwrap() {
            match pull.as_mut().filter(|_| key == "base") {
                Some(pull) => pull.base = value.as_str().unwrap().into(),
                None => shown[key] = value.clone(),
            }
        }
        shown["updated_at"] = json!(now());
    }

    fn merge(&mut self, index: usize, body: &Value) -> Answer {
        let refused = |status, message: &str| (status, json!({ "message": message }));
        let Issue { shown, pull: Some(pull), .. } = &mut self.issues[index] else {
            return refused(404, "Not Found");
        };
        if body.get("sha").is_some_and(|sha| *sha != pull.head) {
            return refused(409, "Head branch was modified. Review and try the merge again.");
        }
        let passed = |required: &Value| {
            let name = &required["context"];
            let newest =
                self.statuses.iter().find(|(of, it)| *of == pull.head && it["context"] == *name);
            newest.is_some_and(|(_, status)| status["state"] == "success")
                || self.runs.iter().any(|it| {
                    it["head_sha"] == pull.head
                        && it["name"] == *name
                        && it["conclusion"] == "success"
                })
        };
        if pull.base == "main" && !self.protection.iter().flatten().chain(&self.ruleset).all(passed)
        {
            return refused(405, "Required status check is expected.");
        }
        let tip = self.repository.tip(&pull.base).unwrap();
        let Some(tree) =
            self.repository.merged(&tip, &pull.head).filter(|_| shown["state"] == "open")
        else {
            return refused(405, "Pull Request is not mergeable");
        };
        let [title, message] =
            ["commit_title", "commit_message"].map(|key| body[key].as_str().unwrap_or("Merge"));
        let mut commit = vec!["commit-tree", &tree, "-m", title, "-m", message, "-p", &tip];
        if body["merge_method"] != "squash" {
            commit.extend(["-p", &pull.head]);
        }
        let commit = self.repository.git(&commit).unwrap();
        self.repository
            .git(&["update-ref", &format!("refs/heads/{}", pull.base), &commit])
            .unwrap();
        (pull.merged, shown["state"]) = (Some((commit.clone(), now())), json!("closed"));
        (200, json!({"sha": commit, "merged": true}))
    }

    /// Newest first.
    fn list(&self, call: &Call) -> Value {
        let wants = |key, fits: &dyn Fn(&str) -> bool| {
            call.query.get(key).is_none_or(|wanted| fits(wanted))
        };
        let of_pulls = call.operation.id == "pulls/list";
        let listed =
            self.issues.iter().enumerate().rev().filter(|(_, Issue { shown, pull, .. })| {
                (pull.is_some() || !of_pulls)
                    && wants("state", &|state| state == "all" || shown["state"] == state)
                    && wants("creator", &|login| shown["user"]["login"] == login)
                    && wants("head", &|head| {
                        pull.as_ref().is_some_and(|pull| head == format!("ann:{}", pull.branch))
                    })
                    && wants("labels", &|name| {
                        shown["labels"]
                            .as_array()
                            .unwrap()
                            .iter()
                            .any(|label| label["name"] == name)
                    })
            });
        listed
            .map(|(index, _)| if of_pulls { self.pull(index, false) } else { self.issue(index) })
            .collect()
    }

    fn issue(&self, index: usize) -> Value {
        let mut shown = self.issues[index].shown.clone();
        if self.issues[index].pull.is_some() {
            shown["pull_request"] = json!({});
        }
        shown
    }

    fn pull(&self, index: usize, in_full: bool) -> Value {
        let Issue { shown, pull, .. } = &self.issues[index];
        let (mut shown, Pull { branch, head, base, merged }) =
            (shown.clone(), pull.as_ref().unwrap());
        let tip = self.repository.tip(base).unwrap();
        shown["head"] = json!({"ref": branch, "sha": head, "repo": {"id": 1}});
        shown["base"] = json!({"ref": base, "sha": tip, "repo": {"id": 1}});
        // Like GitHub's, it names some other commit until the merge.
        shown["merge_commit_sha"] = json!(merged.as_ref().map_or(&tip, |(commit, _)| commit));
        shown["merged_at"] = json!(merged.as_ref().map(|(_, at)| at));
        if in_full {
            shown["mergeable"] = json!(self.repository.merged(&tip, head).is_some());
        }
        shown
    }
}

fn user(login: &str) -> Value {
    json!({"login": login, "type": if login.ends_with("[bot]") { "Bot" } else { "User" }})
}

fn now() -> Time {
    hivebus_client::now().whole_seconds()
}
