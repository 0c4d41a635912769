import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { metacontrollerCrds } from '../../src/compose/metacontroller/api.ts';
import { CRDS } from '../../src/kube/resource.ts';
import { fixture } from './fixture.js';
import { crd, widget } from './objects.js';
import { eventually } from './process.js';
import { atRest, startService } from './service.js';

export const LAST_APPLIED = 'metacontroller.k8s.io/last-applied-configuration';

export const rule = (resource, method, apiVersion = 'v1', rest = {}) => ({
  apiVersion,
  resource,
  ...(method && { updateStrategy: { method, ...rest } }),
});

export const pod = (name, { image = 'registry.example/app:1', simulate, labels, ...spec } = {}) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name, labels, annotations: simulate && { 'trueup.dev/simulate': simulate } },
  spec: { terminationGracePeriodSeconds: 1, containers: [{ name: 'main', image }], ...spec },
});

/** Metacontroller's CRDs stay on the shared control plane, and are large. */
let hasAppliedCrds = false;

/**
 * A fixture with the kind Widget, a server for `hooks`, and a controller object that calls it. A hook answers by
 * returning its result, or by returning nothing after it has used the response itself. Hooks may be swapped later.
 */
export async function operator(
  context,
  { kind = 'CompositeController', spec = {}, hooks, version, webhook, scope = 'Namespaced', status, tls },
) {
  const t = await fixture(context);
  const calls = [];
  const server = (tls ? createSecureServer : createServer)(tls ?? {}, async (request, response) => {
    const hook = request.url.slice(1);
    const body = JSON.parse(Buffer.concat(await request.toArray()));
    calls.push({ hook, body, headers: request.headers, time: Date.now() });
    const result = await hooks[hook](body, response, request);
    if (result !== undefined) response.end(JSON.stringify(result));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  context.onTestFinished(() => server.close().closeAllConnections());

  const schema = status && {
    type: 'object',
    properties: { spec: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true }, status },
  };
  const widgets = crd(t.group, { subresources: { status: {} }, schema });
  widgets.spec.scope = scope;
  const definitions = [...(hasAppliedCrds ? [] : metacontrollerCrds()), widgets];
  await Promise.all(definitions.map((definition) => t.client.apply(CRDS, definition)));
  hasAppliedCrds = true;
  const parentResource = {
    apiVersion: `${t.group}/v1`,
    resource: 'widgets',
    ...(typeof spec === 'object' && spec.parentResource),
  };
  const controller = {
    apiVersion: 'metacontroller.k8s.io/v1alpha1',
    kind,
    metadata: { name: t.ns, labels: { test: t.ns } },
    spec: {
      ...(typeof spec === 'function' ? spec(t) : { generateSelector: true, ...spec, parentResource }),
      hooks: Object.fromEntries(
        Object.keys(hooks).map((name) => [
          name,
          { version, webhook: { url: `http${tls ? 's' : ''}://hooks.test/${name}`, ...webhook?.(t) } },
        ]),
      ),
    },
  };
  const served = (name) => eventually(() => t.resourceOf(name));
  const apply = async (object, namespace = t.ns) => {
    const resource = await served(object.kind === 'Widget' ? `Widget.${t.group}` : object.kind);
    const metadata = { ...(resource.namespaced && { namespace }), ...object.metadata };
    return (await t.client.apply(resource, { ...object, metadata }, { fieldManager: 'tester' })).body;
  };
  await Promise.all([
    served(`Widget.${t.group}`),
    served('ControllerRevision.metacontroller.k8s.io'),
    apply(controller),
  ]);

  const hookHost = ['--hook-host', `hooks.test=127.0.0.1:${server.address().port}`];
  return {
    t,
    hooks,
    calls,
    controller,
    hookHost,
    apply,
    start: async (...flags) => {
      const service = await startService(context, t, [
        'controller --target-label-selector',
        `test=${t.ns}`,
        ...hookHost,
        ...flags,
      ]);
      await service.logged('controller started');
      return service;
    },
    parent: (name, parentSpec, metadata) => apply(widget(t.group, name, parentSpec, metadata)),
    widget: (name) => t.get(`Widget.${t.group}`, name),
    /** Resolves to the object once it exists and passes the test. */
    until: (name, objectName, test = () => true, namespace) =>
      eventually(async () => {
        const object = await t.get(name === 'Widget' ? `Widget.${t.group}` : name, objectName, namespace);
        return object && test(object) && object;
      }, 30_000),
    gone: (name, objectName) =>
      eventually(async () => !(await t.get(name === 'Widget' ? `Widget.${t.group}` : name, objectName)), 30_000),
    /** Other tests' objects come by on the watches, but cost no request. */
    rest: () => atRest(t.relay, 700),
    /** Of everything but Events, as "METHOD plural/name". */
    writes: () =>
      t.relay
        .writes()
        .flatMap(({ method, path }) =>
          path.includes('/events') ? [] : `${method} ${path.replace(/\?.*|.*\/namespaces\/[^/]+\//g, '')}`,
        ),
  };
}

export const conditionIn = (object, type) => object.status?.conditions?.find((condition) => condition.type === type);
