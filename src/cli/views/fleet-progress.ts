import {
  countDestructive,
  type AppEvent,
  type AppPlan,
  type ClusterProgress,
  type ClusterState,
  type RolloutResult,
} from '../../app/index.ts';
import { describeDuration } from '../../base/clock.ts';
import { plural } from '../../base/collections.ts';
import { describeRef } from '../../base/errors.ts';
import type { ApplyEvent, Plan } from '../../engine/index.ts';
import { fleetChangeLines } from '../../views/fleet-plan.ts';
import { noteLines } from '../../views/hooks.ts';
import { countWrites, describeCounts, type DeletionVerb } from '../../views/plan.ts';
import type { Session } from '../session.ts';
import { LiveLines } from '../terminal/live-lines.ts';
import { plainText, table, tally, type Line, type Span, type Style } from '../terminal/stream.ts';
import { layoutWithFlags } from './layout.ts';

/** What is shown of one cluster. */
interface Row extends Omit<ClusterProgress, 'state'> {
  readonly state: ClusterState | 'waiting';
  readonly detail?: string | undefined;
}

const STYLES: Record<Row['state'], Style> = {
  queued: 'dim',
  writing: 'cyan',
  waiting: 'yellow',
  soaking: 'yellow',
  unchanged: 'dim',
  written: 'green',
  ready: 'green',
  removed: 'green',
  failed: 'red',
  halted: 'yellow',
};
const BUSY: readonly Row['state'][] = ['writing', 'waiting', 'soaking', 'failed'];

/** A fleet's run: a line for each cluster, redrawn on a terminal. Elsewhere, a line whenever a cluster has news. */
export class FleetRunView {
  readonly #session: Session;
  readonly #verb: DeletionVerb;
  readonly #lines: LiveLines;
  readonly #rows = new Map<string, Row>();
  readonly #runs = new Map<string, { done: number; total: number; waits: Map<string, string> }>();
  /** A run that neither writes nor waits has no progress to show. */
  #isQuiet = false;
  #started = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(session: Session, verb: DeletionVerb) {
    this.#session = session;
    this.#verb = verb;
    this.#lines = new LiveLines(session.err);
  }

  async confirm({ targets }: AppPlan): Promise<boolean> {
    if (!this.#session.io.stderr.isTTY) return true;
    const counts = targets.map(({ plan }) => countDestructive(plan)).filter(Boolean);
    const total = counts.reduce((sum, count) => sum + count);
    const warning = `This will delete or replace ${plural(total, 'object')} in ${plural(counts.length, 'cluster')}.`;
    const { ask } = await import('../terminal/confirm.ts');
    return ask(this.#session, warning, await fleetChangeLines(targets, this.#verb, layoutWithFlags()), false);
  }

  /** A question would be lost among the other clusters' lines, so a person is asked by the next run instead. */
  async confirmReplan(): Promise<boolean> {
    return !this.#session.io.stderr.isTTY;
  }

  show(event: AppEvent): void {
    if (event.type === 'rolloutStarted') this.#start(event.plan, event.waits);
    else if (event.type === 'rolloutFinished') this.#finish(event.result);
    else if (event.type === 'warning') this.#lines.draw([]);
    else if (event.type === 'progress')
      this.#update({ ...event, detail: event.soak ? `for ${describeDuration(event.soak)}` : undefined });
    else if ('cluster' in event) this.#follow(event.cluster, event);
  }

  clear(): void {
    clearInterval(this.#timer);
    this.#lines.draw([]);
  }

  #start({ targets, hasChanges }: AppPlan, waits: boolean): void {
    this.#rows.clear();
    for (const { target, plan } of targets) this.#count(target.name, plan);
    [this.#isQuiet, this.#started] = [!waits && !hasChanges, performance.now()];
    this.#timer = setInterval(() => this.#draw(), 100);
  }

  #count(cluster: string, plan: Plan): void {
    this.#runs.set(cluster, { done: 0, total: countWrites(plan), waits: new Map() });
  }

  #follow(cluster: string, event: ApplyEvent): void {
    const run = this.#runs.get(cluster);
    if (!run) return;
    const show = (state: Row['state'], detail: string): void => this.#update({ cluster, state, detail });
    if (event.type === 'replanned') this.#count(cluster, event.plan);
    if (event.type === 'locked') show('waiting', `${event.holder} holds the app's Lease`);
    if (event.type === 'hook' && event.state === 'running')
      show('waiting', `${event.event} hook ${describeRef(event.object)}`);
    if (event.type === 'outcome') show('writing', `${++run.done}/${run.total}`);
    if (event.type === 'waiting') run.waits.set(describeRef(event.object), event.message);
    else if (event.type === 'settled' || event.type === 'hook') run.waits.delete(describeRef(event.object));
    else return;
    const [first] = run.waits;
    if (first) show('waiting', first.join(': ') + (run.waits.size > 1 ? `; and ${run.waits.size - 1} more` : ''));
  }

  #update(row: Row): void {
    const before = this.#rows.get(row.cluster);
    this.#rows.set(row.cluster, row);
    const isNews = row.state !== before?.state || (row.state === 'waiting' && row.detail !== before.detail);
    if (!isNews || row.state === 'queued' || this.#isQuiet || this.#session.err.isTerminal) return;
    const [name, state, detail] = this.#row(row) as [string, Span, string];
    this.#lines.log([name, ': ', state, detail && row.state !== 'writing' ? `: ${detail}` : '']);
  }

  #finish(result: RolloutResult): void {
    if (this.#session.err.isTerminal && !this.#isQuiet)
      for (const line of table([...this.#rows.values()].map((row) => this.#row(row)))) this.#lines.log(line);
    this.clear();
    const notes = result.clusters.flatMap((one) => one.result?.notes ?? []);
    this.#session.print(noteLines([...new Map(notes.map((note) => [note.release + note.text, note])).values()]));
    if (!this.#isQuiet || result.problems.length > 0)
      this.#session.print([summaryLine(result, performance.now() - this.#started)]);
  }

  #row({ cluster, state, detail, result }: Row): Span[] {
    const counts = result && state !== 'unchanged' ? describeCounts(result.counts, this.#verb, 'past') : '';
    return [cluster, [STYLES[state], state], detail ?? counts];
  }

  #draw(): void {
    const all = this.#session.err.isTerminal && !this.#isQuiet ? [...this.#rows.values()] : [];
    const room = this.#session.err.size.rows - 3;
    const shown = all.length <= room ? all : all.filter(({ state }) => BUSY.includes(state)).slice(0, room);
    const rest = all.filter((row) => !shown.includes(row));
    this.#lines.draw([
      ...table(shown.map((row) => this.#row(row))).map(plainText),
      ...(rest.length > 0 ? [`and ${tally(rest, ({ state }) => state)}`] : []),
    ]);
  }
}

function summaryLine({ clusters, problems }: RolloutResult, milliseconds: number): Line {
  const isWhole = problems.length === 0 && clusters.every(({ state }) => state !== 'failed' && state !== 'halted');
  const states = tally(clusters, ({ state }) => state) || 'none was reached';
  const rest = `${describeDuration(milliseconds)}: of ${plural(clusters.length, 'cluster')}, ${states}.`;
  return isWhole ? [['green', 'Done'], ` in ${rest}`] : [['red', 'Halted'], ` after ${rest}`];
}
