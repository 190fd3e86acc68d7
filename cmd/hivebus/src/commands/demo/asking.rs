//! A verified answer, and two that are rejected.

use super::stage::{Stage, say};

pub(super) async fn play(stage: &Stage) -> anyhow::Result<()> {
    say(&format!(
        "In {}: a repository `app`, and `review`, a worktree at the same commit.",
        stage.dir.display()
    ))?;
    stage.git("init --quiet app").await?;
    stage.git("-C app commit --quiet --allow-empty --message Begin").await?;
    stage.git("-C app worktree add --quiet -b review ../review").await?;
    let mut bus = stage.start("home", "serve").await?;
    let mut answerer = stage.start("home", "answer --agent demo/app --repo app").await?;

    say(
        "\n1. A verified answer: the pinned key signed it, and it is about the checkout that was meant.",
    )?;
    stage
        .expect("home", "ask --to demo/app --type repo_status --repo app", 0, "git_dir_inode")
        .await?;

    say(
        "\n2. The wrong checkout: the signature is good and the commit is the same, but it is rejected.",
    )?;
    stage
        .expect("home", "ask --to demo/app --type repo_status --repo review", 3, "wrong_checkout")
        .await?;

    say("\n3. An impostor: with another key, the bus does not let it use the name.")?;
    let impostor = "answer --agent demo/app --repo app --server home/bus.sock";
    stage.expect("impostor", impostor, 1, "belongs to another key").await?;
    say("\n   Even if the bus hands it the name, the asker's pin stops the question.")?;
    answerer.kill().await?;
    stage.expect("home", "key release demo/app", 0, "is free").await?;
    let mut impostor = stage.start("impostor", impostor).await?;
    stage
        .expect("home", "ask --to demo/app --type repo_status --repo app", 1, "key mismatch")
        .await?;

    impostor.kill().await?;
    bus.kill().await?;
    say(
        "\nOne answer was verified, and both forgeries were rejected. To try it on a repository of yours:\n",
    )?;
    say(
        "  hivebus answer --agent me/app --repo ~/app &\n  hivebus ask --to me/app --type repo_status --repo ~/app",
    )
}
