import { getEventListeners } from 'node:events';
import { describe, expect, test } from 'vitest';
import { childController, limiter } from '../../src/base/async.ts';
import { runProgram } from '../../src/base/programs.ts';
import { Cluster } from '../../src/kube/cluster.ts';

/** No test here sends a request. */
const newClient = (user = {}) => new Cluster({ cluster: { server: 'https://127.0.0.1' }, user }, {}).client;

describe('a derived client', () => {
  test.each([0, 1])('ends with signal %i of its two, unless it is detached', (index) => {
    const stops = [new AbortController(), new AbortController()];
    const client = newClient()
      .with({ signal: stops[0].signal })
      .with({ signal: stops[1].signal })
      .with({ signal: undefined });
    expect(client.signal.aborted).toBe(false);
    stops[index].abort('why');
    expect([client.signal.reason, client.detached().signal]).toEqual(['why', undefined]);
  });

  test('leaves no listeners on a long-lived signal', () => {
    const [root, other] = [childController(), childController()];
    const client = newClient().with({ signal: root.signal });
    for (let count = 0; count < 100; count++) {
      const scope = new AbortController();
      client.with({ signal: scope.signal });
      scope.abort();
      client.with({ signal: other.signal });
    }
    expect(getEventListeners(root.signal, 'abort')).toHaveLength(1);
  });

  test.each([
    [2, 5],
    [5, 2],
  ])('keeps to the lower of the limits %i and %i, unless it is unlimited', async (outer, inner) => {
    const client = newClient()
      .with({ limit: limiter(outer) })
      .with({ limit: limiter(inner) });
    let [running, most] = [0, 0];
    const task = async () => {
      most = Math.max(most, ++running);
      await new Promise(setImmediate);
      running--;
    };
    await Promise.all(Array.from({ length: 10 }, () => client.rest.policy.limit(task)));
    expect([most, client.unlimited().rest.policy.limit]).toEqual([2, undefined]);
  });

  test('keeps every write fence, even when detached', async () => {
    const passed = [];
    const client = newClient()
      .fencedBy(async () => passed.push(1))
      .with({ beforeWrite: async () => passed.push(2) });
    await client.detached().unlimited().rest.policy.beforeWrite();
    expect(passed).toEqual([1, 2]);
  });

  test('never falls back to the rights of its credentials', () => {
    const client = newClient({ as: 'tenant' });
    expect(client.with({ impersonate: undefined }).detached().rest.policy.impersonate.user).toBe('tenant');
    expect(() => client.with({ impersonate: { user: '' } })).toThrow('needs a user');
  });
});

describe('a program', () => {
  const node = (script, options) => runProgram(process.execPath, ['-e', script], { env: {}, ...options });

  test.each([
    ['process.stdin.pipe(process.stdout)', { succeeded: true, stdout: Buffer.from('in'), stderr: '' }],
    ['console.error("no"); process.exit(3)', { succeeded: false, stderr: 'no' }],
    ['process.kill(process.pid, "SIGKILL")', { succeeded: false, stderr: '' }],
    ['console.log("x".repeat(2 << 20))', { succeeded: false, stderr: 'it printed more than the limit of 1 MiB' }],
  ])('%s', async (script, result) => {
    expect(await node(script, { input: 'in', maxBytes: 1 << 20 })).toMatchObject(result);
  });

  test('rejects if it cannot be started, or is aborted', async () => {
    await expect(runProgram('/no/such/program', [], { env: {} })).rejects.toMatchObject({ code: 'ENOENT' });
    await expect(node('setTimeout(() => {}, 60_000)', { signal: AbortSignal.abort() })).rejects.toThrow('aborted');
  });
});
