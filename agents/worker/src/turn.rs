//! From an empty folder to the agent's exit.

use std::time::Duration;

use hivebus_client::blocking;
use hivebus_contracts::policy::Gateway;
use hivebus_contracts::work::{Ending, Origin, Phase};
use hivebus_presets::Cli;
use hivebus_presets::headless::{Endpoint, Launch, SignIn, Turn};
use hivebus_process::sandbox::{self, Caches, Sandbox, put};

use crate::approvals::Approvals;
use crate::attempt::Attempt;
use crate::brake::End;
use crate::fitness::gateway_key;
use crate::folder::Start;
use crate::guest::Guest;
use crate::harvest::Harvest;
use crate::progress::{Progress, Ran};
use crate::prompt::{self, Prompt};
use crate::{Error, clone, leaks};

/// When this returns, the brake says how the attempt ended, and so does the folder's record.
pub(crate) async fn take(attempt: &Attempt<'_>, progress: &Progress<'_>) {
    let outcome = prepare_and_run(attempt, progress).await;
    let end = outcome.unwrap_or_else(|error| End::new(Ending::Failed, error));
    attempt.brake.pull(end.ending, end.summary);
    let end = attempt.brake.end().map(|End { ending, summary }| End {
        ending,
        summary: attempt.leaks.borrow().clean(&summary, usize::MAX),
    });
    attempt.folder.note(|notes| notes.end = end).unwrap_or_else(|error| tracing::warn!("{error}"));
}

async fn prepare_and_run(attempt: &Attempt<'_>, progress: &Progress<'_>) -> Result<End, Error> {
    let Attempt { worker, folder, brake, leaks, .. } = attempt;
    let (plan, repo) = (&folder.plan, folder.plan.repo()?);
    let halted = || brake.end().unwrap_or_else(|| End::new(Ending::Halted, ""));
    let preparing = async {
        let guest = Guest::admit(attempt).await?;
        learn_secrets(attempt).await;
        let (start, facts) =
            tokio::join!(clone::make(worker, folder), prompt::facts(worker.client, plan));
        let start = start.map_err(|error| Error::Unable(format!("cannot make its clone: {error}")));
        Ok::<_, Error>((guest, start?, facts))
    };
    let outside = prompt::outside(plan, &leaks.borrow().screen);
    if let Some(reason) = &outside.stop {
        return Ok(End::new(Ending::Blocked, format!("the screen stopped its input: {reason}")));
    }
    let (guest, start, facts) = tokio::select! {
        biased;
        () = brake.pulled() => return Ok(halted()),
        prepared = preparing => prepared?,
    };
    outside.pieces.iter().filter_map(|piece| piece.summary()).for_each(|it| progress.remark(&it));

    let mut sandbox = confine(attempt, progress, &start)?;
    if let Some(setup) = &repo.setup {
        let ran = progress.run(sandbox.shell(setup).await?, false).await;
        if !ran.succeeded() {
            return Ok(End::new(Ending::Failed, ran.failure("the set-up")));
        }
    }
    let harvest = Harvest::new(worker.place, folder, &start);
    if let Origin::Review { commits, .. } = &plan.assign.task.origin {
        harvest.present(&commits.head).await?;
    } else if repo.setup.is_some() || !repo.copy.is_empty() {
        harvest.set_aside().await?;
    }
    if brake.end().is_some() {
        return Ok(halted());
    }

    let (mode, mark) = (attempt.mode(), &leaks.borrow().canary.notice());
    let prompt = Prompt { plan, mode, start: &start, outside: &outside.text, facts: &facts, mark };
    let ceiling = Some(plan.assign.ceiling.0).filter(|ceiling| !ceiling.is_zero());
    sandbox.stdin(prompt.text()).time(ceiling.unwrap_or(Duration::MAX));
    guest.furnish(&mut sandbox)?;
    let mut command = equip(attempt, &mut sandbox)?;
    let approvals = Approvals::install(attempt, &guest.door, &mut sandbox, &mut command)?;
    folder.note(|notes| notes.start = Some(start))?;
    let job = sandbox.start(command).await?;
    progress.enter(Phase::Working);
    tokio::select! {
        ran = progress.run(job, true) => Ok(judge(attempt, &ran)),
        never = guest.serve() => match never {},
        never = approvals.serve(progress) => match never {},
    }
}

/// What the set-up and the agent both get.
fn confine(attempt: &Attempt, progress: &Progress, start: &Start) -> Result<Sandbox, Error> {
    let (plan, mut sandbox) = (&attempt.folder.plan, attempt.sandbox());
    let task = &plan.assign.task;
    let caches = attempt.worker.place.state.join("caches").join(&task.repo);
    sandbox.repo(plan.repo()?, Caches::Kept(caches))?.on_refusal(progress.refusals());
    start.objects.iter().for_each(|objects| _ = sandbox.read(objects));
    sandbox.env("HIVEBUS_TASK", &plan.task).env("HIVEBUS_REPO", &task.repo);
    if let Origin::Review { subject, .. } = &task.origin {
        sandbox.env("HIVEBUS_CHANGE", &subject.change).env("HIVEBUS_HEAD", &subject.head);
        sandbox.env("HIVEBUS_BASE", &start.base);
    }
    Ok(sandbox)
}

/// Gives the sandbox what the agent alone gets, and returns its command line.
fn equip(attempt: &Attempt, sandbox: &mut Sandbox) -> Result<Vec<String>, Error> {
    let (folder, plan) = (&attempt.folder, &attempt.folder.plan);
    let (agent, home) = (plan.agent()?, sandbox.home());
    let open = |gateway: &Gateway| {
        let url = plan.cli().map_or_else(|| gateway.url.clone(), |cli| cli.base_url(&gateway.url));
        Ok::<_, Error>(sandbox.gateway(&url, &gateway_key(gateway)?)?)
    };
    let gateway = agent.gateway.as_ref().map(open).transpose()?;
    sandbox.allow(&agent.hosts)?.pass(&agent.env);
    let Some(cli) = plan.cli() else {
        if let Some(sandbox::Placeholder { url, key }) = gateway {
            sandbox.env("HIVEBUS_GATEWAY_URL", url).env("HIVEBUS_GATEWAY_KEY", key);
        }
        let none = || Error::Unable("give the agent a `cli` or a `command`".into());
        return Ok(vec!["/bin/sh".into(), "-c".into(), agent.command.clone().ok_or_else(none)?]);
    };
    let sign_in = sign_in(cli);
    let endpoint = match &gateway {
        Some(sandbox::Placeholder { url, key }) => Endpoint::Gateway { url, key },
        None => {
            sandbox.allow(cli.hosts())?;
            if let Some(credential) = &sign_in.credential {
                put(&home, &credential.copy, &[])?;
                folder.note(|notes| notes.lent = Some((credential.clone(), None)))?;
                attempt.settle();
            }
            Endpoint::Provider(&sign_in)
        }
    };
    let turn = Turn {
        home: &home,
        checkout: &folder.checkout(),
        model: agent.model.as_deref(),
        args: &agent.args,
        micros_left: plan.assign.micros_left,
        endpoint,
    };
    let Launch { args, variables, files } = Launch::of(cli, &turn);
    files.iter().try_for_each(|(file, text)| put(&home, file, text.as_bytes()))?;
    variables.into_iter().for_each(|(name, value)| _ = sandbox.env(name, value));
    Ok([cli.program().into()].into_iter().chain(args).collect())
}

fn judge(attempt: &Attempt, ran: &Ran) -> End {
    let plan = &attempt.folder.plan;
    if let Err(hivebus_process::Error::TimedOut(_)) = ran.status {
        let ceiling = plan.assign.ceiling;
        return End::new(Ending::Ceiling, format!("the turn reached its ceiling of {ceiling}"));
    }
    let Some((cli, tab)) = plan.cli().zip(attempt.tab.as_ref()) else {
        return match ran.succeeded() {
            true => End::new(Ending::Done, &ran.tails[0]),
            false => End::new(Ending::Failed, ran.failure("the command")),
        };
    };
    let meter = &mut tab.borrow_mut().meter;
    ran.status.iter().filter_map(|status| status.code()).for_each(|code| meter.exited(code));
    if ran.succeeded() && !meter.failed() {
        End::new(Ending::Done, meter.last_words())
    } else if meter.needs_sign_in() {
        let (title, advice) = (cli.title(), cli.sign_in_advice());
        let advice = match plan.agent().ok().and_then(|agent| agent.gateway.as_ref()) {
            Some(gateway) => &format!("check the gateway's key in {}", gateway.key_env),
            None => advice,
        };
        End::new(Ending::NeedsSignIn, format!("{title} is not signed in; {advice}"))
    } else if meter.failed() {
        End::new(Ending::Failed, format!("{} failed: {}", cli.title(), meter.last_words()))
    } else {
        End::new(Ending::Failed, ran.failure(cli.title()))
    }
}

/// Learns the secrets that the attempt is given, so that none of them gets onto the bus.
pub(crate) async fn learn_secrets(attempt: &Attempt<'_>) {
    let plan = &attempt.folder.plan;
    let (Ok(agent), Ok(repo)) = (plan.agent(), plan.repo()) else { return };
    let source = attempt.worker.place.path_of(&plan.assign.task.repo, repo);
    let names = repo.copy.clone();
    let copied = blocking(move || leaks::in_files(&source, &names)).await;
    let passed =
        agent.env.iter().filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)));
    let signing_in = plan.cli().map(|cli| sign_in(cli).variables).unwrap_or_default();
    let mut leaks = attempt.leaks.borrow_mut();
    leaks.learn(copied);
    leaks.learn(leaks::in_variables(&passed.chain(signing_in).collect::<Vec<_>>()));
    leaks.learn(agent.gateway.as_ref().and_then(|gateway| gateway_key(gateway).ok()));
}

fn sign_in(cli: Cli) -> SignIn {
    SignIn::of(cli, |name| std::env::var(name).ok())
}
