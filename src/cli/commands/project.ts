// The commands that are about a source, and write to no cluster: render, explain, params and diff --against.

import {
  compareEnvironments,
  explainObject,
  explainParams,
  headerFields,
  previewApp,
  resolveApp,
  type AppEnv,
  type ObjectExplanation,
  type ResolveOptions,
  type TargetObjects,
} from '../../app/index.ts';
import { plural } from '../../base/collections.ts';
import { describeRef, TrueupError } from '../../base/errors.ts';
import { countActions, render } from '../../engine/index.ts';
import { safeJson, stringifyJson } from '../../objects/data/json.ts';
import { CRD, kindKeyOf } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import { loadYamlWriter } from '../../objects/yaml/lazy.ts';
import { VALUES_LAYER } from '../../sources/index.ts';
import { fieldLines } from '../../views/fields.ts';
import { comparisonLines } from '../../views/plan.ts';
import { appEnvOf, resolveOptionsOf, sourceRequestOf, usingSource } from '../app.ts';
import type { AppFlags, GitFlags, SourceFlags } from '../definitions/flags.ts';
import type { Session } from '../session.ts';
import { headings, table, type Line, type Span, type Stream } from '../terminal/stream.ts';
import { layoutWithFlags } from '../views/layout.ts';

type Flags = AppFlags & SourceFlags & GitFlags & { offline?: boolean; out?: string };

function inSource<Result>(
  session: Session,
  flags: Flags,
  task: (env: AppEnv, options: ResolveOptions) => Promise<Result>,
): Promise<Result> {
  return usingSource(session, sourceRequestOf(session, flags), ({ env, options }) =>
    task({ ...appEnvOf(session, flags), ...env }, options),
  );
}

export async function renderCommand(session: Session, flags: Flags): Promise<0> {
  await inSource(session, flags, async (env, options) => {
    const spec = await resolveApp(options, 'render');
    const rendered = await previewApp(env, spec, flags.offline);
    const [only] = !spec.fleet || flags.cluster?.length === 1 ? rendered : [];
    if (only) await session.printObjects(render(only.objects, only.target.namespace), flags);
    else await printFleet(session.out, rendered, flags.output === 'json');
  });
  return 0;
}

/** A cluster shares most of its objects with the one before, and the text of those is reused. */
async function printFleet(out: Stream, rendered: readonly TargetObjects[], isJson: boolean): Promise<void> {
  const print = isJson ? (object: KubeObject): string => safeJson(object, 0) : (await loadYamlWriter()).yamlWriter();
  let previous = { namespace: '' as string | undefined, texts: new Map<KubeObject, string | undefined>() };
  if (isJson) out.raw('{"apiVersion": "trueup.dev/v1", "kind": "Rendering", "clusters": [');
  for (const [index, { target, objects }] of rendered.entries()) {
    const { name, namespace } = target;
    const known = namespace === previous.namespace ? previous.texts : undefined;
    const byObject = new Map(objects.map((object) => [object, known?.get(object)]));
    // CRDs are always rendered, since they say which of the other objects have a namespace.
    const fresh = objects.filter((object) => !byObject.get(object) || kindKeyOf(object) === CRD);
    for (const [position, object] of render(fresh, namespace).entries())
      byObject.set(fresh[position] as KubeObject, print(object));
    previous = { namespace, texts: byObject };
    const texts = [...byObject.values()];
    await out.drain(
      isJson
        ? `${index > 0 ? ',' : ''}\n{"cluster": ${safeJson(name, 0)}, "items": [\n${texts.join(',\n')}\n]}`
        : `${index > 0 ? '---\n' : ''}# cluster: ${name}\n${texts.join('---\n')}`,
    );
  }
  if (isJson) out.raw('\n]}\n');
}

export async function explainCommand(session: Session, flags: Flags, [wanted = '']: string[]): Promise<0> {
  session.begin('Explanation', flags);
  await inSource(session, flags, async (env, options) => {
    const spec = await resolveApp(options, 'render');
    const objects = await explainObject(env, spec, wanted, flags);
    session.report({ ...headerFields(spec), objects });
    for (const explanation of objects) session.print(await explanationLines(explanation));
  });
  return 0;
}

async function explanationLines({ object, clusters }: ObjectExplanation): Promise<Line[]> {
  const lines: Line[] = [[['bold', describeRef(object)]]];
  const width = Math.max(...clusters.map(({ cluster }) => cluster.length));
  for (const { cluster, chosen, why, replicas, rule, place, overrides } of clusters) {
    const share = replicas === undefined ? '' : `, with ${plural(replicas, 'replica')}`;
    lines.push([
      `${cluster.padEnd(width)}  `,
      chosen ? ['green', 'chosen'] : ['yellow', 'not chosen'],
      `${share}: ${why}`,
      ['dim', rule ? ` (${rule}, ${place})` : ''],
    ]);
    for (const step of overrides)
      lines.push(
        [`  ${step.rule}`, ['dim', ` (${step.place})`], step.fields.length > 0 ? ':' : ': changes nothing'],
        ...(await fieldLines(step.fields, layoutWithFlags())),
      );
  }
  return lines;
}

export async function paramsCommand(session: Session, flags: Flags): Promise<0> {
  session.begin('Params', flags);
  const params = await explainParams(appEnvOf(session, flags), resolveOptionsOf(session, flags));
  for (const param of params) if (param.from === VALUES_LAYER) param.from = '--values';
  session.report({ environment: flags.env, params });
  const heading = headings('COMPONENT', 'PARAMETER', 'VALUE', 'FROM');
  const rows = params.map(({ component, key, value, from, place }): Span[] => [
    component,
    key,
    stringifyJson(value),
    ['dim', place ? `${from} (${place})` : from],
  ]);
  session.print(rows.length > 0 ? table([heading, ...rows]) : [['No parameters.']]);
  return 0;
}

export async function compareCommand(session: Session, flags: Flags, against: string): Promise<0 | 1> {
  session.begin('Comparison', flags);
  const { env: environment } = flags;
  if (environment === undefined || flags.out)
    throw new TrueupError({
      code: 'InvalidArgument',
      message: '--against compares two environments: it needs -e, and saves no plan',
    });
  const changes = await inSource(session, flags, (env, options) => compareEnvironments(env, options, against));
  const hasChanges = changes.some(({ action }) => action !== 'unchanged');
  const counts = countActions(changes.map(({ action }) => action));
  session.report({ environment, against, hasChanges, counts, changes });
  session.print(await comparisonLines(changes, against, environment, session.layout));
  return hasChanges ? 1 : 0;
}
