import { chmodSync, existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { answerRead } from '../../src/kube/relayed-client.ts';
import { memoryBelow } from '../../src/server/render/memory.ts';
import { fixture } from '../support/fixture.js';
import { configMap } from '../support/objects.js';
import { eventually } from '../support/process.js';
import { dataOf, renderIn, sharedPool, startPool } from '../support/renderers.js';

const shared = sharedPool({ variables: { SERVERS_OWN: 'not for tenants' } });
const render = (...args) => renderIn(shared, ...args);

/** A process that has been killed may wait for a while to be reaped. */
function hasEnded(pid) {
  try {
    process.kill(pid, 0);
    return existsSync('/proc') && /\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return true;
  }
}

describe.concurrent("the server's renderers", () => {
  test('run code only where it is allowed, in a process that no other namespace gets', async (context) => {
    const t = await fixture(context);
    const source = `export default { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a' }, data: { pid: String(process.pid), ...process.env } };`;
    t.write({ 'main.mjs': source });
    shared.options.allowCode.push(`${t.ns}-a`, `${t.ns}-b`);
    const [a, b] = await Promise.all(
      ['a', 'b'].map((end) => render(t, { path: 'main.mjs' }, { namespace: `${t.ns}-${end}` })),
    );
    expect(a.paths, a.text).toContain('.');
    const [[{ pid, HOME, TMPDIR, ...rest }], [theirs]] = [a, b].map(dataOf);
    expect(theirs.pid).not.toBe(pid);
    expect([HOME, TMPDIR]).not.toContain(theirs.HOME);
    expect(
      Object.keys(rest).filter(
        (name) => !/^(PATH|PWD|SHLVL|_|__CF.*|TRUEUP_(HELM|KUSTOMIZE|JSONNET|SOPS))$/.test(name),
      ),
    ).toEqual([]);
    expect((await render(t, { path: 'main.mjs' })).problems).toMatchObject([{ code: 'CodeNotAllowed' }]);
  });

  test('stop at the limits on output and memory', async (context) => {
    const t = await fixture(context);
    const large = `{"kind": "ConfigMap", "data": {"a": "${'a'.repeat(17 << 20)}"}}`;
    t.write({
      'many/list.json': JSON.stringify(Array.from({ length: 20_001 }, () => ({ kind: 'A' }))),
      'large/a.json': large,
      'large/b.json': large,
      'greedy.mjs': 'Buffer.allocUnsafe(2e9);',
    });
    expect((await render(t, { path: 'many' })).text).toBe(
      'the rendering has 20001 objects, which is more than the limit of 20000',
    );
    expect((await render(t, { path: 'large' })).text).toBe('the rendering is larger than the limit of 32 MiB');
    if (process.platform !== 'linux') return;
    shared.options.allowCode.push(t.ns);
    expect((await render(t, { path: 'greedy.mjs' })).text).toMatch('needs more memory than the limit of 512 MiB');
  });

  test('kill a rendering that hangs, with its programs, and serve others meanwhile', async (context) => {
    const t = await fixture(context);
    const [program, marker] = [join(t.folder, 'kustomize'), join(t.folder, 'started')];
    t.write({
      kustomize: `#!/bin/sh\necho $$ $PPID $HOME > ${marker}.new && mv ${marker}.new ${marker}\nexec sleep 600\n`,
      'hanging/kustomization.yaml': 'resources: []',
      'plain/a.yaml': configMap('a'),
    });
    chmodSync(program, 0o755);
    const start = (renderTimeout) => {
      const stop = new AbortController();
      context.onTestFinished(() => stop.abort());
      return { ...startPool(stop.signal, { renderTimeout, variables: { TRUEUP_KUSTOMIZE: program } }), stop };
    };
    const started = () => existsSync(marker) && readFileSync(marker, 'utf8').trim().split(' ');
    const untilGone = async ([own, renderer, home]) => {
      await eventually(() => hasEnded(Number(own)) && hasEnded(Number(renderer)) && !existsSync(home));
      rmSync(marker);
    };

    const patient = start(100_000);
    for (const stop of [new AbortController(), patient.stop]) {
      const hanging = renderIn(
        patient,
        t,
        { path: 'hanging' },
        { signal: stop === patient.stop ? undefined : stop.signal },
      );
      const processes = await eventually(started);
      // The renderer and the program.
      if (process.platform === 'linux')
        expect(
          memoryBelow(Number(processes[1]))
            .map((size) => size > 5)
            .slice(0, 2),
        ).toEqual([true, false]);
      expect(dataOf(await renderIn(patient, t, { path: 'plain' }))).toEqual([{ colour: 'teal' }]);
      stop.abort();
      expect((await hanging).text).toMatch('aborted');
      await untilGone(processes);
    }
    const metrics = await patient.runtime.registry.metrics();
    expect(metrics).toContain('trueup_renderings_total{result="success"} 2');
    expect(metrics).toContain('trueup_renderings_total{result="cancelled"} 2');
    expect(metrics).toContain('trueup_render_duration_seconds_count 4');

    // On a busy machine, the time may be up before the program has started.
    for (let seconds = 1; !started(); seconds *= 2) {
      const { text, paths } = await renderIn(start(seconds * 1000), t, { path: 'hanging' });
      expect(text).toBe(`the rendering took longer than the limit of ${seconds}s`);
      expect(paths).toContain('.');
    }
    await untilGone(started());
  });

  test('may only get and list', async (context) => {
    const t = await fixture(context);
    const pods = `/api/v1/namespaces/${t.ns}/pods`;
    const ask = (path, query) => answerRead(t.cluster.client, { path, query });
    for (const [path, query] of [
      [pods, { watch: 'true' }],
      [`${pods}?watch=true`],
      [`/api/v1/watch/pods`],
      [`${pods}/a/exec`],
      [`${pods}/a/proxy`],
      [`${pods}/a%2Fproxy`],
      [`${pods}/%2e%2e`],
      ['/metrics'],
    ])
      expect(await ask(path, query), path).toMatchObject({ problems: [{ code: 'Forbidden' }] });
    expect(t.relay.requests).toEqual([]);
    expect(await ask(pods, { limit: '1' })).toMatchObject({ response: { body: { items: [] } } });
    expect(await ask(`${pods}/a`)).toMatchObject({ status: 404 });
  });
});
