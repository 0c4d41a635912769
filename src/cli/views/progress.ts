import { setImmediate } from 'node:timers/promises';
import type { AppEvent, AppPlan } from '../../app/index.ts';
import { describeDuration } from '../../base/clock.ts';
import { plural } from '../../base/collections.ts';
import { describeRef } from '../../base/errors.ts';
import { isDestructive, isWrite, type ApplyResult, type Outcome, type Plan } from '../../engine/index.ts';
import { describeHooks, hookOutcomeLines, noteLines } from '../../views/hooks.ts';
import { changeLines, countWrites, describeCounts, looksOf, planLines, type DeletionVerb } from '../../views/plan.ts';
import { withFlagsThroughout } from '../hints/index.ts';
import type { Session } from '../session.ts';
import { LiveLines } from '../terminal/live-lines.ts';
import type { Line } from '../terminal/stream.ts';
import { layoutWithFlags } from './layout.ts';

const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const MOST_WAITS_SHOWN = 8;

type Run = { started: number; waits: boolean; hasExceptions?: boolean };

/** One cluster's run: a few lines that are redrawn on a terminal, and a plain log elsewhere. */
export class ClusterRunView {
  readonly #session: Session;
  readonly #verb: DeletionVerb;
  readonly #readsStdin: boolean;
  readonly #waits = new Map<string, string>();
  readonly #lines: LiveLines;
  #run: Run = { started: 0, waits: false };
  #total = 0;
  #finished = 0;
  #timer: NodeJS.Timeout | undefined;
  #replanPrinted: Promise<void> | undefined;

  constructor(session: Session, verb: DeletionVerb, readsStdin: boolean) {
    this.#session = session;
    this.#verb = verb;
    this.#readsStdin = readsStdin;
    this.#lines = new LiveLines(session.err);
  }

  async confirm({ targets: [only] }: AppPlan): Promise<boolean> {
    return !only || this.#ask(only.plan);
  }

  async confirmReplan(plan: Plan): Promise<boolean> {
    // The new plan is printed from its event, and the question must come after that.
    await setImmediate();
    await this.#replanPrinted;
    this.clear();
    return this.#ask(plan);
  }

  async #ask({ counts, changes }: Plan): Promise<boolean> {
    if (!this.#session.io.stderr.isTTY) return true;
    const actions = (['delete', 'replace'] as const).filter((action) => counts[action] > 0);
    const warning = `This will ${actions.map((action) => `${action} ${plural(counts[action], 'object')}`).join(' and ')}.`;
    const destructive = changes.filter(({ action }) => isDestructive(action));
    const { ask } = await import('../terminal/confirm.ts');
    return ask(this.#session, warning, await changeLines(destructive, this.#verb, layoutWithFlags()), this.#readsStdin);
  }

  show(event: AppEvent): void | Promise<void> {
    const session = this.#session;
    const isLive = this.#session.err.isTerminal;
    switch (event.type) {
      case 'rolloutStarted':
        this.#run = { started: performance.now(), waits: event.waits };
        this.#waits.clear();
        return this.#count(event.plan.targets[0]?.plan);
      case 'locked':
        this.#lines.log([`waiting for another run, ${event.holder}, to free the app's Lease`]);
        return this.clear();
      case 'replanned':
        this.#count(event.plan);
        this.#lines.log(['the app changed meanwhile, so it has been planned again']);
        this.clear();
        return (this.#replanPrinted = planLines(event.plan, this.#verb, session.layout).then((lines) =>
          session.print(lines),
        ));
      case 'outcome':
        this.#finished++;
        this.#waits.delete(describeRef(event.object));
        if (!isLive || event.state !== 'done' || event.action === 'keep')
          this.#lines.log(outcomeLine(event, this.#verb));
        break;
      case 'hook':
        if (event.state === 'running') this.#waits.set(describeRef(event.object), `${event.event} hook`);
        else this.#waits.delete(describeRef(event.object));
        if (!isLive || event.state !== 'running') for (const line of hookOutcomeLines(event)) this.#lines.log(line);
        break;
      case 'waiting':
        this.#waits.set(describeRef(event.object), event.message);
        if (!isLive) this.#lines.log([`waiting for ${describeRef(event.object)}: ${event.message}`]);
        break;
      case 'settled':
        this.#waits.delete(describeRef(event.object));
        if (!isLive) this.#lines.log([`${describeRef(event.object)} is ${event.state}`]);
        break;
      case 'finished':
        this.clear();
        return session.print([...noteLines(event.result.notes), ...resultLines(event.result, this.#verb, this.#run)]);
      case 'warning':
        this.#run.hasExceptions ||= ['Suspended', 'OutcomeUnknown'].includes(event.warning.code);
        return this.clear();
      default:
        return this.clear();
    }
    this.#timer ??= setInterval(() => this.#draw(), 80);
  }

  /** Prints the lines that have been logged, and takes the live lines away until the next event. */
  clear(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.#lines.draw([]);
  }

  #count(plan: Plan | undefined): void {
    [this.#total, this.#finished] = [plan ? countWrites(plan) : 0, 0];
  }

  #draw(): void {
    if (!this.#session.err.isTerminal) return this.#lines.draw([]);
    const elapsed = performance.now() - this.#run.started;
    const { rows } = this.#session.err.size;
    const waits = [...this.#waits].slice(0, Math.min(MOST_WAITS_SHOWN, rows - 3));
    const doing =
      this.#finished < this.#total || this.#waits.size === 0
        ? `${this.#finished}/${this.#total} done`
        : `waiting for ${this.#waits.size}`;
    const spinner = SPINNER[Math.floor(elapsed / 80) % SPINNER.length];
    const heading = `${spinner} ${doing}, ${describeDuration(Math.floor(elapsed / 1000) * 1000)}`;
    this.#lines.draw([heading, ...waits.map(([object, message]) => `  ${object}: ${message}`)]);
  }
}

function outcomeLine(outcome: Outcome, deletion: DeletionVerb): Line {
  const { object, action, state, reason } = withFlagsThroughout(outcome);
  const { style, verb, past } = looksOf(action, deletion);
  const name = describeRef(object);
  if (state === 'done') return [[style, past], ` ${name}${reason ? `: ${reason}` : ''}`];
  if (state === 'failed') return [['red', `failed to ${verb}`], ` ${name}`];
  return state === 'skipped'
    ? [['yellow', 'skipped'], ` ${name}: ${reason}`]
    : [['yellow', `may have ${past}`], ` ${name}`];
}

function resultLines({ state, counts, outcomes, hooks = [] }: ApplyResult, verb: DeletionVerb, run: Run): Line[] {
  const { started, waits } = run;
  const rest = run.hasExceptions ? ' else' : '';
  const count = (wanted: Outcome['state']): number => outcomes.filter((outcome) => outcome.state === wanted).length;
  const wrote = hooks.length > 0 || outcomes.some(({ action }) => isWrite(action));
  if (state === 'succeeded' && !wrote) return waits ? [[['green', `Everything${rest} is ready.`]]] : [];
  const undone = { failed: count('failed'), 'not done': count('skipped'), 'with no answer': count('unknown') };
  const parts = Object.entries(undone).flatMap(([what, many]) => (many > 0 ? `${many} ${what}` : []));
  const ran = (['succeeded', 'failed'] as const).flatMap((end) =>
    describeHooks(
      hooks.filter((hook) => hook.state === end),
      end,
    ),
  );
  const written =
    [describeCounts(counts, verb, 'past'), ...parts, ...ran].filter(Boolean).join(', ') || 'nothing was written';
  const summary = `${describeDuration(performance.now() - started)}: ${written}`;
  return state === 'succeeded'
    ? [[['green', 'Done'], ` in ${summary}${waits ? `; everything${rest} is ready` : ''}.`]]
    : [[['red', state === 'failed' ? 'Failed' : 'Stopped'], ` after ${summary}.`]];
}
