import { describeDuration } from '../../base/clock.ts';
import { describeRef } from '../../base/errors.ts';
import { isWrite } from '../../engine/model/changes.ts';
import type { Plan } from '../../engine/plan/plan.ts';
import type { ApplyEvent, ApplyResult, Outcome } from '../../engine/run/events.ts';
import { withFlagsThroughout } from '../hints/index.ts';
import { LiveLines } from '../terminal/live-lines.ts';
import type { Line, Stream } from '../terminal/stream.ts';
import { describeCounts, looksOf, type DeletionVerb } from './plan.ts';

const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const MOST_WAITS_SHOWN = 8;

/** A run's events as they come: a few lines that are redrawn on a terminal, and a plain log elsewhere. */
export class Progress {
  readonly #stream: Stream;
  readonly #deletionVerb: DeletionVerb;
  readonly #waits = new Map<string, string>();
  readonly #started = performance.now();
  readonly #lines: LiveLines;
  #total: number;
  #finished = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(stream: Stream, deletionVerb: DeletionVerb, plan: Plan) {
    this.#stream = stream;
    this.#lines = new LiveLines(stream);
    this.#deletionVerb = deletionVerb;
    this.#total = countWrites(plan);
  }

  show(event: ApplyEvent): void {
    const isLive = this.#stream.isTerminal;
    switch (event.type) {
      case 'locked':
        this.#lines.log([`waiting for another run, ${event.holder}, to free the app's Lease`]);
        return this.clear();
      case 'replanned':
        [this.#total, this.#finished] = [countWrites(event.plan), 0];
        this.#lines.log(['the app changed meanwhile, so it has been planned again']);
        return this.clear();
      case 'outcome':
        this.#finished++;
        this.#waits.delete(describeRef(event.object));
        if (!isLive || event.state !== 'done' || event.action === 'keep')
          this.#lines.log(outcomeLine(event, this.#deletionVerb));
        break;
      case 'waiting':
        this.#waits.set(describeRef(event.object), event.message);
        if (!isLive) this.#lines.log([`waiting for ${describeRef(event.object)}: ${event.message}`]);
        break;
      case 'settled':
        this.#waits.delete(describeRef(event.object));
        if (!isLive) this.#lines.log([`${describeRef(event.object)} is ${event.state}`]);
        break;
      case 'warning':
      case 'finished':
        return this.clear();
    }
    this.#timer ??= setInterval(() => this.#draw(), 80);
  }

  /** Prints what is waiting, and takes the live lines away until the next event. */
  clear(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.#lines.draw([]);
  }

  #draw(): void {
    if (!this.#stream.isTerminal) return this.#lines.draw([]);
    const elapsed = performance.now() - this.#started;
    const { rows } = this.#stream.size;
    const waits = [...this.#waits].slice(0, Math.min(MOST_WAITS_SHOWN, rows - 3));
    const doing =
      this.#finished < this.#total ? `${this.#finished}/${this.#total} done` : `waiting for ${this.#waits.size}`;
    const texts = [
      `${SPINNER[Math.floor(elapsed / 80) % SPINNER.length]} ${doing}, ${describeDuration(Math.floor(elapsed / 1000) * 1000)}`,
      ...waits.map(([object, message]) => `  ${object}: ${message}`),
    ];
    this.#lines.draw(texts);
  }
}

function countWrites({ changes }: Plan): number {
  return changes.filter(({ action }) => isWrite(action)).length;
}

function outcomeLine(outcome: Outcome, deletionVerb: DeletionVerb): Line {
  const { object, action, state, reason } = withFlagsThroughout(outcome);
  const { style, verb, past } = looksOf(action, deletionVerb);
  const name = describeRef(object);
  if (state === 'done') return [[style, past], ` ${name}${reason ? `: ${reason}` : ''}`];
  if (state === 'failed') return [['red', `failed to ${verb}`], ` ${name}`];
  return state === 'skipped'
    ? [['yellow', 'skipped'], ` ${name}: ${reason}`]
    : [['yellow', `may have ${past}`], ` ${name}`];
}

export function resultLines(
  { state, counts, outcomes }: ApplyResult,
  deletionVerb: DeletionVerb,
  milliseconds: number,
  waited: boolean,
): Line[] {
  const count = (wanted: Outcome['state']): number => outcomes.filter((outcome) => outcome.state === wanted).length;
  const wrote = outcomes.some(({ action }) => isWrite(action));
  if (state === 'succeeded' && !wrote) return waited ? [[['green', 'Everything is ready.']]] : [];
  const undone = Object.entries({
    failed: count('failed'),
    'not done': count('skipped'),
    'with no answer': count('unknown'),
  });
  const parts = [
    describeCounts(counts, deletionVerb, 'past'),
    ...undone.flatMap(([what, many]) => (many > 0 ? `${many} ${what}` : [])),
  ];
  const headline = { succeeded: ['green', 'Done'], failed: ['red', 'Failed'], aborted: ['red', 'Stopped'] } as const;
  const ending = state === 'succeeded' && waited ? '; everything is ready.' : '.';
  return [
    [
      headline[state],
      ` ${state === 'succeeded' ? 'in' : 'after'} ${describeDuration(milliseconds)}: ${parts.filter(Boolean).join(', ') || 'nothing was written'}${ending}`,
    ],
  ];
}
