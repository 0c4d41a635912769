// Argo CD's sync waves: within a component, each wave is written once the waves below it are ready. Pure.

import { groupBy } from '../../base/collections.ts';
import { keyFor } from '../../objects/identity.ts';
import type { GraphNode } from './order.ts';

interface InWave {
  readonly key: string;
  readonly component: string | undefined;
  readonly wave?: number | undefined;
}

interface WaveNode {
  readonly key: string;
  readonly wave: number;
  readonly members: readonly string[];
  readonly previous: WaveNode | undefined;
}

export class Waves {
  /** By component, from the lowest wave to the highest. */
  readonly #waves = new Map<string, WaveNode[]>();
  readonly #byKey = new Map<string, WaveNode>();

  constructor(items: Iterable<InWave>) {
    for (const [component, members] of groupBy(items, (item) => item.component ?? '')) {
      const nodes: WaveNode[] = [];
      for (const [wave, some] of [...groupBy(members, (item) => item.wave ?? 0)].sort(([a], [b]) => a - b)) {
        const key = keyFor('wave', '', component ? `${wave} of ${component}` : String(wave));
        nodes.push({ key, wave, members: some.map((item) => item.key), previous: nodes.at(-1) });
      }
      this.#waves.set(component, nodes);
      for (const node of nodes) this.#byKey.set(node.key, node);
    }
  }

  /** The key that stands for all the waves below this one, if there are any. */
  before({ component = '', wave = 0 }: Omit<InWave, 'key'>): string[] {
    const node = this.#waves.get(component)?.findLast((other) => other.wave < wave);
    return node ? [node.key] : [];
  }

  /** The keys of the objects that such a key stands for. */
  behind(key: string): string[] | undefined {
    const waves: WaveNode[] = [];
    for (let node = this.#byKey.get(key); node; node = node.previous) waves.push(node);
    return waves.length > 0 ? waves.flatMap(({ members }) => members) : undefined;
  }

  nodes(): GraphNode[] {
    return [...this.#byKey.values()].map(({ key, members, previous }) => ({
      key,
      kind: '',
      namespace: '',
      needs: previous ? [...members, previous.key] : members,
    }));
  }
}
