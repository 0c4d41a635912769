// docs/reference/crds.md, from the CRDs that `trueup install` prints and from the schema of a StatePolicy.

import { FieldTables, NOTATION } from './fields.js';
import { code, link, page, table } from './markdown.js';

const INTRODUCTION = `This page lists every field of trueup's own kinds, whose \`apiVersion\` is \`trueup.dev/v1\`.
\`trueup install server --crds-only\` and \`trueup install hub --crds-only\` print the CRDs. Once those are installed,
\`kubectl explain app.spec\` shows the same descriptions. The kinds of \`trueup controller\` are
[Metacontroller's](../how-to/migrate-from-metacontroller.md).`;

/** Each kind's purpose, and the objects in it that get a table of their own. */
const KINDS = {
  App: {
    purpose: 'An app that [the server](server.md) keeps matching its source.',
    parts: {
      source: 'Source',
      'paramsFrom[]': 'Parameter source',
      'overrides[]': 'Override',
      'resources[]': 'Resource selector',
      'ignore[]': 'Ignore rule',
      clusterSelector: 'Label selector',
    },
  },
  AppSet: { purpose: '[Generates Apps](appsets.md) from a template.', parts: { 'generators[]': 'Generator' } },
  Cluster: { purpose: 'A member cluster of a [hub](hub.md).' },
  PropagationPolicy: { purpose: "Says which of a hub's objects go to which members." },
  OverridePolicy: { purpose: 'Patches the copies that a hub writes to its members.' },
  FederatedObject: { purpose: 'One propagated object, with its placement and the state of its copies.' },
};
const STATE_POLICY = 'Says what [`trueup state`](state.md) saves of each kind. It is a file for `--policy`, not a CRD.';

export function crdsPage(crds, statePolicySchema) {
  const specs = new Map(crds.map(({ spec }) => [spec.names.kind, spec]));
  const unknown = [...specs.keys()].find((kind) => !KINDS[kind] && !KINDS[kind.replace(/^Cluster/, '')]);
  if (unknown) throw new Error(`the kind ${unknown} has no section`);
  const scopeOf = (kind) =>
    [kind, `Cluster${kind}`]
      .flatMap((name) => specs.get(name) ?? [])
      .map(({ names, scope }) => {
        const resource = [names.plural, ...(names.shortNames ?? [])].map(code).join(', ');
        return `${names.kind} (${resource}) is ${scope === 'Cluster' ? 'cluster-scoped' : 'namespaced'}.`;
      });

  const tables = new FieldTables();
  const sections = Object.entries(KINDS).map(([kind, { parts }]) => {
    const { spec, status } = specs.get(kind).versions[0].schema.openAPIV3Schema.properties;
    const [own, twin] = scopeOf(kind);
    const introduction = [own, twin && `${twin} Both have the same fields.`, 'These are the fields of `spec`.'];
    return [
      tables.section(kind, spec, { introduction: introduction.filter(Boolean).join('\n'), parts }),
      tables.section(`${kind} status`, status),
    ];
  });
  const purposes = [
    ...Object.entries(KINDS).map(([kind, { purpose }]) => [kind, purpose]),
    ['StatePolicy', STATE_POLICY],
  ];
  return page('src/server/api, src/hub/api and src/state/policy', [
    '# Custom resources',
    INTRODUCTION,
    table(
      ['Kind', 'Purpose'],
      purposes.map(([kind, purpose]) => [link(kind), purpose]),
    ),
    NOTATION,
    sections,
    tables.section('StatePolicy', statePolicySchema, { parts: { 'kinds[]': 'Kind policy' } }),
  ]);
}
