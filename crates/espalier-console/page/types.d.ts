// The JSON that src/api.rs serves. Times are in RFC 3339.

type State =
  | "waiting"
  | "ready"
  | "running"
  | "draining"
  | "verified"
  | "landed"
  | "quarantined"
  | "blocked"
  | "skipped"
  | "cancelled";
type Cause = "work" | "plan" | "provider" | "system" | "operator";
type Party = "agent" | "gates" | "espalier";

interface Usage {
  cost_usd: number;
  input_tokens: number;
  output_tokens: number;
  unpriced_tokens: number;
}

interface Listing {
  key: string;
  name: string;
  running: boolean;
  revision: string;
}

interface ActionRequest {
  plan: string;
  action: "retry" | "skip" | "cancel" | "stop" | "land";
  task?: string;
  note?: string;
  allow?: string[];
  from?: string;
  now?: boolean;
}

interface ActionStatus extends ActionRequest {
  number: number;
  outcome: { is_good: boolean; message: string; next: string | null } | null;
}

interface Pulse {
  repository: string;
  now: string;
  plans: Listing[];
  experiments: Listing[];
  actions: ActionStatus[];
}

interface Entry {
  id: string;
  state: State;
  attempts: number;
  branch: string | null;
  commit: string | null;
  cost_usd: number | null;
  unpriced_tokens: number;
  cause: Cause | null;
  reason: string | null;
  message: string | null;
  next: string | null;
  title?: string;
  pull_request?: string;
}

interface Card extends Entry {
  needs: string[];
  can_land: boolean;
  allow: string[];
  rung: string | null;
  started: string | null;
  ended: string | null;
}

interface Board {
  plan: string;
  goal: string | null;
  target: string;
  running: boolean;
  usage: Usage;
  paused: Record<string, string>;
  is_workflow: boolean;
  trouble: string | null;
  cards: Card[];
}

interface Evidence {
  gate: string;
  command: string;
  exit_status: number | null;
  duration_ms: number;
  tree: string;
  conditions: { machine: string; cache: string; sandbox: string; stated?: string };
  result?: string;
}

interface Details extends Entry {
  work: string;
  done_when: string | null;
  tools_called: string[];
  misfire: string | null;
  criteria: string[];
  base: string | null;
  tree: string | null;
  built_by: string | null;
  verified_at: string | null;
  usage: Usage;
  judges: string[];
  evidence: Evidence[];
  tried: string[];
  unchecked: string[];
  flaky: boolean;
}

interface Step {
  rung: string;
  party: Party;
  started: string;
  ms: number | null;
  failed: boolean;
}

interface Climb {
  number: number;
  agent: string | null;
  started: string;
  ended: string | null;
  verified: boolean;
  cause: Cause | null;
  reason: string | null;
  usage: Usage;
  steps: Step[];
  transcript: string | null;
}

interface Story {
  card: Card;
  details: Details;
  target: string;
  needs: Entry[];
  needed_by: Entry[];
  climbs: Climb[];
}

interface Diff {
  patch: string;
  is_cut: boolean;
}

interface TranscriptPage {
  number: number;
  text: string;
  is_full: boolean;
  pages: number;
  size: number;
}

interface Run {
  number: number;
  started: string;
  ended: string | null;
  last_heard: string;
  running: boolean;
  interrupted: boolean;
  jobs: number;
  attempts: number;
  verified: number;
  failed: number;
  usage: Usage;
}

interface Lane {
  id: string;
  climbs: Climb[];
  is_critical: boolean;
}

interface Cost {
  name: string;
  attempts: number;
  ms: number;
  usage: Usage;
}

type Note = { time: string; task?: string } & (
  | { event: "paused"; vendor: string; until: string; reason: string; message: string }
  | { event: "observed"; items: number; trouble: string | null }
  | { event: "notice" | "warning"; message: string }
);

interface RunReport extends Run {
  lanes: Lane[];
  left_out: number;
  critical_ms: number;
  split: Record<Party, number>;
  by_task: Cost[];
  by_agent: Cost[];
  notes: Note[];
}

// The page's own types.

/** The parameters of a link. `plan` is always filled in. */
type Params = { plan: string } & Record<string, string | undefined>;

type Child = import("./lib/dom.js").Shape | Element | string | number | false | null | undefined | Child[];

/** One page of the console. `load` is called again whenever the plan changes. */
type Score = "passed_first" | "passed_later" | "failed" | "withdrawn" | "open";

interface Figures {
  name: string;
  trials: number;
  passed: number;
  interval: [low: number, high: number];
  first_attempt: number;
  withdrawn: number;
  cost_usd_per_verified: number | null;
  tokens_per_verified: number | null;
  seconds_per_verified: number | null;
  failures: Partial<Record<Cause, Record<string, number>>>;
}

type Comparison = {
  ahead: string;
  behind: string;
  difference: number;
  won: number;
  lost: number;
  tied: number;
  p: number;
} & (
  | { conclusion: "better" | "too_many_withdrawn" | "unfinished" }
  | { conclusion: "cannot_tell"; more_cases: number; gap: number }
);

interface Trial {
  id: string;
  case: string;
  variant: string;
  score: Score;
  attempts: number;
  reason: string | null;
  message: string | null;
  writes?: string[];
}

interface Evaluation {
  variants: Figures[];
  winner: string | null;
  summary: string;
  comparisons: Comparison[];
  cases: number;
  left_out: { case: string; why: string }[];
  open: number;
  trials: Trial[];
}

interface View<Data> {
  /** The tab that it belongs under. */
  section: string;
  /** The parameters that `load` reads. The others change only what is drawn. */
  reads: string[];
  /** For figures that grow while the plan runs, even if nothing happens. */
  staleAfterMs?: number;
  /** It draws bars that grow with the time. */
  grows?: boolean;
  load(params: Params): Promise<Data>;
  title(data: Data, params: Params): string;
  draw(data: Data, params: Params): Child;
}
