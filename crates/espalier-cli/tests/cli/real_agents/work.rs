use serde_json::json;

use crate::support::*;

#[test]
#[ignore = "needs scripts/test-real"]
fn each_cli_completes_a_task() {
    for agent in ["claude", "codex"] {
        let mut w = World::new();
        let model = Model::start(&mut w, &[]);
        model.script(&[rule("Do the work.", json!([{"shell": "touch done"}]))]);
        let plan = w.plan("", json!({"t": with(asks("test -f done"), json!({"agent": agent}))}));
        w.run(&plan).exits(0);
        assert_eq!(model.heard(MADE_UP_KEY).len(), 0);
    }
}
