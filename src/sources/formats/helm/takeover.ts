// The first render of a chart whose objects already exist keeps the passwords and certificates that they have.

import { isUtf8 } from 'node:buffer';
import { X509Certificate } from 'node:crypto';
import { listSome } from '../../../base/collections.ts';
import { attempt, describeRef, failOn, type Problem } from '../../../base/errors.ts';
import type { Predecessor, ReleaseReader, RenderRecord } from '../../../objects/chart-render.ts';
import { formatPath, valuesAt, type Path } from '../../../objects/data/path.ts';
import { equal, mapAt, stringAt } from '../../../objects/data/values.ts';
import { withFieldsOf } from '../../../objects/generated-fields.ts';
import { refOf } from '../../../objects/identity.ts';
import { isSecret } from '../../../objects/redact.ts';
import type { KubeObject } from '../../../objects/types.ts';
import type { SourceContext } from '../../context.ts';
import type { Chart } from './chart.ts';
import { asApplied, documentsOf, isObject, manifestWith, type ChartDocument } from './documents.ts';
import { keyIn } from './lookups.ts';
import type { HelmOutput } from './template.ts';

type Generated = RenderRecord['generated'];
type Keeping = Pick<RenderRecord, 'manifest' | 'generated'>;

const TOOLS_BY_MANAGER = { 'argocd-controller': 'Argo CD', 'helm-controller': 'Flux' };

export async function takeOver(
  chart: Chart,
  { documents, generated }: HelmOutput,
  { tool, objects, inputs }: Predecessor,
  releases: ReleaseReader,
  context: SourceContext,
): Promise<Keeping | undefined> {
  const { namespace, params } = context;
  const [metadata] = documentsOf(String(chart.files.get('Chart.yaml')));
  const hasSameInputs = equal(inputs, { version: stringAt(metadata?.value, 'version'), values: params });
  const wanted = mayHoldGenerated({ documents, generated });
  // After a failed upgrade, only the cluster knows which values are in use. A record still has the hooks that are gone.
  const earlier = [...(await releases.live(wanted, namespace)), ...(inputs ? objects : [])];
  const { kept, mixed, ...keeping } = keepingGenerated({ documents, generated, earlier, namespace, hasSameInputs });
  // An earlier release of trueup generated everything anew at each apply, so once more does no harm.
  if (mixed.length > 0 && !inputs) return undefined;
  failOn(
    mixed.map(({ object, path }) => ({
      code: 'TakeoverAmbiguous',
      object: refOf(object),
      message: `${formatPath(path)} is partly generated, so keeping it could drop a change of the chart or its values`,
      hint: `take the release over with version ${inputs?.version} and the values that \`helm get values\` prints, and change them afterwards`,
    })),
  );
  if (kept.length === 0) return undefined;
  context.onWarning?.(keptWarning(chart, tool, kept));
  return keeping;
}

/**
 * Argo CD keeps no record of a release, and Flux may keep one in another namespace. So only the live objects tell what
 * was generated, and they are taken to come from the same chart and values.
 */
export async function takeOverUnrecorded(
  chart: Chart,
  { documents, generated }: HelmOutput,
  releases: ReleaseReader,
  { namespace, onWarning }: SourceContext,
): Promise<Keeping | undefined> {
  const earlier = await releases.live(mayHoldGenerated({ documents, generated }), namespace);
  const managers = earlier.flatMap(({ metadata }) => metadata.managedFields?.map(({ manager }) => manager) ?? []);
  const [, tool] = Object.entries(TOOLS_BY_MANAGER).find(([manager]) => managers.includes(manager)) ?? [];
  if (!tool) return undefined;
  const {
    kept,
    mixed: _,
    ...keeping
  } = keepingGenerated({ documents, generated, earlier, namespace, hasSameInputs: true });
  if (kept.length === 0) return undefined;
  onWarning?.(keptWarning(chart, tool, kept));
  return keeping;
}

function mayHoldGenerated({ documents, generated }: Pick<HelmOutput, 'documents' | 'generated'>): KubeObject[] {
  return documents.flatMap(({ value }, index) =>
    isObject(value) && (generated[index] || checksumsIn(value).length > 0 || isConfiguration(value)) ? value : [],
  );
}

function keptWarning({ path }: Chart, tool: string, kept: readonly KubeObject[]): Problem {
  const names = listSome(kept.map((object) => describeRef(refOf(object))));
  return {
    code: 'GeneratedValuesKept',
    file: path,
    message: `what the chart generated under ${tool} is kept in ${names}`,
    hint: "the next change of the chart or its values generates new values, unless you set them in the chart's values",
  };
}

interface Succession {
  readonly documents: readonly ChartDocument[];
  readonly generated: Generated;
  /** The first of each name counts. */
  readonly earlier: readonly KubeObject[];
  readonly namespace: string;
  /** `earlier` comes from the same version and values, so whatever differs now is random. */
  readonly hasSameInputs: boolean;
}

/** `mixed` are the fields of Secrets and ConfigMaps whose old value may differ from the new in more than chance. */
export function keepingGenerated({ documents, generated, earlier, namespace, hasSameInputs }: Succession): Keeping & {
  kept: KubeObject[];
  mixed: { object: KubeObject; path: Path }[];
} {
  const keyOf = (object: KubeObject): string => keyIn(namespace, object, object.metadata);
  const byKey = new Map(earlier.toReversed().map((object) => [keyOf(object), asApplied(object)]));
  const pairs = documents.map(({ value }, index) => {
    const [object, old] = isObject(value) ? [value, byKey.get(keyOf(value))] : [];
    const random = generated[index] ?? [];
    const mixed = object && old && !hasSameInputs ? random.filter((path) => !isOnlyRandom(path, old, object)) : [];
    return { value, object, old, mixed, paths: random.filter((path) => !mixed.includes(path)) };
  });
  const hasNewConfiguration = pairs.some(
    ({ object, old, paths }) =>
      old && isConfiguration(old) && !equal(mapAt(old, 'data'), mapAt(withFieldsOf(object, paths, old), 'data')),
  );
  const restored = pairs.map(({ value, old, paths }) => {
    const checksums = checksumsIn(value);
    const others = paths.filter((path) => !checksums.some((checksum) => equal(checksum, path)));
    const all = hasNewConfiguration ? others : hasSameInputs ? [...others, ...checksums] : paths;
    return { paths: all, value: withFieldsOf(value, all, old) };
  });

  const isKept = (_: unknown, index: number): boolean => !equal(restored[index]?.value, documents[index]?.value);
  const added = restored.flatMap(({ paths }, index) => (hasSameInputs && paths[0] ? [[index, paths] as const] : []));
  return {
    manifest: manifestWith(
      documents,
      restored.map(({ value }) => value),
    ),
    generated: { ...generated, ...Object.fromEntries(added) },
    kept: restored.filter(isKept).map(({ value }) => value as KubeObject),
    mixed: pairs.flatMap(({ object, mixed }) =>
      object && isConfiguration(object) ? mixed.map((path) => ({ object, path })) : [],
    ),
  };
}

function isConfiguration({ kind }: KubeObject): boolean {
  return kind === 'Secret' || kind === 'ConfigMap';
}

/** At an install, a chart takes the checksum of a password that it has made up a second time. No later render gives that one. */
function checksumsIn(workload: unknown): Path[] {
  return Object.entries(mapAt(workload, 'spec.template.metadata.annotations'))
    .filter(([key, value]) => /checksum/i.test(key) && /^[\da-f]{64}$/.test(String(value)))
    .map(([key]) => ['spec', 'template', 'metadata', 'annotations', key]);
}

/** Two words of one length, two keys, or two certificates for the same names. A hash or a file may hold a value too. */
function isOnlyRandom(path: Path, old: KubeObject, next: KubeObject): boolean {
  const [before, after] = [old, next].map((object) => {
    const [value] = valuesAt(object, path);
    if (typeof value !== 'string') return value && typeof value;
    const isEncoded = (isSecret(object) && path[0] === 'data') || path.at(-1) === 'caBundle';
    const bytes = Buffer.from(String(value), isEncoded ? 'base64' : 'utf8');
    const text = bytes.toString('latin1');
    if (!isUtf8(bytes) || /^[\w+/.-]*=*$/.test(text)) return `${bytes.length} bytes`;
    const certificate = attempt(() => new X509Certificate(bytes));
    return certificate
      ? `${certificate.subject} ${certificate.subjectAltName}`
      : (/^-+BEGIN .* KEY-+$/m.exec(text.slice(0, 60))?.[0] ?? text);
  });
  return before === undefined || before === after;
}
