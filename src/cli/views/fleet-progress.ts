import { describeDuration } from '../../base/clock.ts';
import { groupBy, plural } from '../../base/collections.ts';
import type { ClusterProgress, ClusterState, RolloutResult } from '../../app/rollout/rollout.ts';
import { LiveLines } from '../terminal/live-lines.ts';
import { plainText, table, type Line, type Span, type Stream, type Style } from '../terminal/stream.ts';
import { describeCounts, type DeletionVerb } from './plan.ts';

const STYLES: Record<ClusterState, Style> = {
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
const BUSY: readonly ClusterState[] = ['writing', 'waiting', 'soaking', 'failed'];

/** A line for each cluster, redrawn on a terminal. Elsewhere, a line whenever one has news. */
export class FleetProgress {
  readonly #stream: Stream;
  readonly #deletionVerb: DeletionVerb;
  readonly #isQuiet: boolean;
  readonly #lines: LiveLines;
  readonly #clusters = new Map<string, ClusterProgress>();
  readonly #timer: NodeJS.Timeout;

  constructor(stream: Stream, deletionVerb: DeletionVerb, isQuiet: boolean) {
    this.#stream = stream;
    this.#deletionVerb = deletionVerb;
    this.#isQuiet = isQuiet;
    this.#lines = new LiveLines(stream);
    this.#timer = setInterval(() => this.#draw(), 100);
  }

  show(news: ClusterProgress): void {
    const before = this.#clusters.get(news.cluster);
    this.#clusters.set(news.cluster, news);
    const isNews =
      news.state !== 'queued' &&
      (news.state !== before?.state || (news.state === 'waiting' && news.detail !== before.detail));
    const [name, state, detail] = this.#row(news) as [string, Span, string];
    if (isNews && !this.#isQuiet && !this.#stream.isTerminal)
      this.#lines.log([name, ': ', state, detail && news.state !== 'writing' ? `: ${detail}` : '']);
  }

  /** For anything else that is printed meanwhile. */
  around(print: () => void): void {
    this.#lines.draw([]);
    print();
  }

  end(): void {
    clearInterval(this.#timer);
    if (this.#stream.isTerminal && !this.#isQuiet)
      for (const line of table([...this.#clusters.values()].map((news) => this.#row(news)))) this.#lines.log(line);
    this.#lines.draw([]);
  }

  #row({ cluster, state, detail, result }: ClusterProgress): Span[] {
    return [
      cluster,
      [STYLES[state], state],
      detail ?? (result && state !== 'unchanged' ? describeCounts(result.counts, this.#deletionVerb, 'past') : ''),
    ];
  }

  #draw(): void {
    const all = this.#stream.isTerminal && !this.#isQuiet ? [...this.#clusters.values()] : [];
    const room = this.#stream.size.rows - 3;
    const shown = all.length <= room ? all : all.filter(({ state }) => BUSY.includes(state)).slice(0, room);
    const rest = all.filter((news) => !shown.includes(news));
    this.#lines.draw([
      ...table(shown.map((news) => this.#row(news))).map(plainText),
      ...(rest.length > 0 ? [`and ${tally(rest)}`] : []),
    ]);
  }
}

function tally(clusters: readonly ClusterProgress[]): string {
  return [...groupBy(clusters, ({ state }) => state)].map(([state, some]) => `${some.length} ${state}`).join(', ');
}

export function rolloutSummary({ clusters, problems }: RolloutResult, milliseconds: number): Line {
  const isWhole = problems.length === 0 && clusters.every(({ state }) => state !== 'failed' && state !== 'halted');
  return [
    isWhole ? ['green', 'Done'] : ['red', 'Halted'],
    ` ${isWhole ? 'in' : 'after'} ${describeDuration(milliseconds)}: of ${plural(clusters.length, 'cluster')}, ${tally(clusters) || 'none was reached'}.`,
  ];
}
