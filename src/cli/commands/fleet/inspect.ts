// render, explain and status, for an environment that has clusters; and commands that are simply run in each.

import { limiter } from '../../../base/async.ts';
import { plural } from '../../../base/collections.ts';
import { describePlace, describeRef, TrueupError, type Problem } from '../../../base/errors.ts';
import { nearest } from '../../../base/nearest.ts';
import { AppNotFoundError } from '../../../engine/model/app.ts';
import { describeDifferences } from '../../../engine/resource/field-changes.ts';
import { render } from '../../../engine/desired/render.ts';
import { connectTargets, unreachableProblem, type ConnectedTarget } from '../../../app/connect.ts';
import type { Explanation } from '../../../placement/distribute.ts';
import { inCluster, merged } from '../../../app/plan.ts';
import { fleetStatus } from '../../../app/status.ts';
import { CRD, isKindCalled, kindKeyOf, refOf } from '../../../objects/identity.ts';
import type { KubeObject } from '../../../objects/types.ts';
import type { ClusterTask } from '../../running/each-cluster.ts';
import type { SourceFlags, AppFlags } from '../../definitions/flags.ts';
import type { Session } from '../../session.ts';
import { Subject } from '../../subjects/subject.ts';
import { safeJson, type Line } from '../../terminal/stream.ts';
import { fieldLines } from '../../views/fields.ts';
import { fleetStatusLines } from '../../views/fleet-status.ts';
import { FleetSubject, type Shares } from '../../subjects/fleet-subject.ts';

type Flags = AppFlags & SourceFlags & { offline?: boolean };

/** The clusters are asked only if the answer would change something. */
async function renderLazily(
  session: Session,
  subject: FleetSubject,
  flags: Flags,
  explains?: (object: KubeObject) => boolean,
): Promise<Shares> {
  const { signal } = session;
  const offline = await subject.render({ reached: [], signal, explains });
  const asked = subject.fleet.members.filter(
    ({ name }) =>
      offline.provisional.has(name) &&
      (subject.needsEveryone || subject.selected.some((member) => member.name === name)),
  );
  if (flags.offline || asked.length === 0) return offline;
  const { reached, unreachable } = await connectTargets(subject.fleet, asked, signal);
  for (const problem of merged(unreachable.map(unreachableProblem)))
    session.warn({ ...problem, hint: 'its objects are rendered without it; --offline does so without trying' });
  return reached.length > 0 ? subject.render({ reached, signal, explains }) : offline;
}

export async function renderFleetCommand(session: Session, subject: Subject, flags: Flags): Promise<0> {
  const fleetSubject = new FleetSubject(session, subject, flags);
  const { objects, warnings } = await renderLazily(session, fleetSubject, flags);
  for (const warning of warnings) session.warn(warning);
  const { selected } = fleetSubject;
  const [only] = flags.cluster?.length === 1 ? selected : [];
  if (only) return session.printObjects(render(objects.get(only.name) ?? [], only.namespace), flags).then(() => 0);

  // A cluster shares most of its objects with the one before, and those are not written out again.
  const isJson = flags.output === 'json';
  const print = isJson
    ? (object: KubeObject): string => safeJson(object, 0)
    : (await import('../../../objects/yaml/write.ts')).yamlWriter();
  let previous = { namespace: '' as string | undefined, texts: new Map<KubeObject, string | undefined>() };
  if (isJson) session.out.raw('{"apiVersion": "trueup.dev/v1", "kind": "Rendering", "clusters": [');
  for (const [index, { name, namespace }] of selected.entries()) {
    const own = objects.get(name) ?? [];
    const known = namespace === previous.namespace ? previous.texts : undefined;
    const byObject = new Map(own.map((object) => [object, known?.get(object)]));
    const fresh = own.filter((object) => !byObject.get(object) || kindKeyOf(object) === CRD);
    for (const [position, object] of render(fresh, namespace).entries())
      byObject.set(fresh[position] as KubeObject, print(object));
    previous = { namespace, texts: byObject };
    const texts = [...byObject.values()];
    await session.out.drain(
      isJson
        ? `${index > 0 ? ',' : ''}\n{"cluster": ${safeJson(name, 0)}, "items": [\n${texts.join(',\n')}\n]}`
        : `${index > 0 ? '---\n' : ''}# cluster: ${name}\n${texts.join('---\n')}`,
    );
  }
  if (isJson) session.out.raw('\n]}\n');
  return 0;
}

export async function explainCommand(session: Session, flags: Flags, [target = '']: string[]): Promise<0> {
  session.begin('Explanation', flags);
  const subject = await Subject.of(session, flags, 'source');
  if (!subject.isFleet)
    throw new TrueupError({ message: 'explain is about an environment that has clusters', hint: 'name one with -e' });
  const [, kind = '', namespace, name] = /^([^/]+)\/(?:([^/]+)\/)?([^/]+)$/.exec(target) ?? [];
  if (!name) throw new TrueupError(`"${target}" must be KIND/NAME, or KIND/NAMESPACE/NAME`);
  const fleetSubject = new FleetSubject(session, subject, flags);
  const others = new Set<string>();
  const explains = (object: KubeObject): boolean => {
    others.add(`${object.kind}/${object.metadata.name}`);
    const isIn = namespace === undefined || namespace === (object.metadata.namespace ?? subject.namespace);
    return object.metadata.name === name && isKindCalled(refOf(object), kind) && isIn;
  };
  const { explanations } = await renderLazily(session, fleetSubject, flags, explains);
  if (explanations.size === 0)
    throw new TrueupError({ message: `the source has no ${target}`, hint: `did you mean ${nearest(target, others)}?` });

  const ruleAt = (list: string, index: number) => ({
    rule: `${list}[${index}]`,
    place: describePlace(fleetSubject.fleet.placeOf?.([list, index]) ?? {}),
  });
  const describe = ({ cluster, isChosen, why, replicas, rule, overrides }: Explanation) => ({
    cluster,
    chosen: isChosen,
    why,
    replicas,
    ...(rule !== undefined && ruleAt('placement', rule)),
    overrides: overrides.map((step) => ({
      ...ruleAt('overrides', step.rule),
      fields: describeDifferences(step.differences, step.before, step.after),
    })),
  });
  const isSelected = ({ cluster }: Explanation): boolean =>
    fleetSubject.selected.some((member) => member.name === cluster);
  const described = [...explanations.values()].map(({ object, clusters }) => ({
    object: refOf(object),
    clusters: clusters.filter(isSelected).map(describe),
  }));
  session.report({ app: subject.app, environment: flags.env, objects: described });
  for (const { object, clusters } of described) {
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
          ...(await fieldLines(step.fields)),
        );
    }
    session.print(lines);
  }
  return 0;
}

export async function statusFleet(
  session: Session,
  subject: Subject,
  flags: Flags & { protectable?: string[] },
): Promise<0 | 1> {
  const fleetSubject = new FleetSubject(session, subject, flags);
  const { signal } = session;
  const { reached, unreachable, informants } = await fleetSubject.open();
  const order = fleetSubject.selected.map(({ name }) => name);
  const statuses = (await fleetStatus(reached, unreachable, { signal, protectable: flags.protectable })).sort(
    (a, b) => order.indexOf(a.cluster) - order.indexOf(b.cluster),
  );
  for (const warning of merged(
    statuses.flatMap(({ cluster, warnings = [] }) => warnings.map((own) => ({ cluster, ...own }))),
  ))
    session.warn(warning);
  session.report({ clusters: statuses.map((status) => ({ ...status, warnings: undefined })) });
  session.print(fleetStatusLines(statuses));
  // A cluster that gets no object is right not to have the app.
  const shares = statuses.some(({ state }) => state === 'absent')
    ? await fleetSubject
        .render({ reached: informants, signal, context: { onWarning: undefined } })
        .catch(() => undefined)
    : undefined;
  return statuses.every(
    ({ cluster, state }) => state === 'ready' || (state === 'absent' && shares?.objects.get(cluster)?.length === 0),
  )
    ? 0
    : 1;
}

/** Runs a command that is about one cluster in each, and puts what they have to say one after another. */
export async function inEachCluster(
  session: Session,
  subject: Subject,
  flags: AppFlags,
  task: ClusterTask,
  isInTurn: boolean,
): Promise<0> {
  const { reached, unreachable } = await new FleetSubject(session, subject, flags).open();
  const limit = limiter(isInTurn ? 1 : Infinity);
  const problems = unreachable.map(unreachableProblem);
  const absent: Problem[] = [];
  const outcomes = reached.map(({ target: { name: cluster }, ...target }: ConnectedTarget) =>
    limit(() => task(target.cluster, target.app, cluster)).then(
      (outcome) => ({ cluster, ...outcome }),
      (error: unknown) =>
        void (error instanceof AppNotFoundError ? absent : problems).push(...inCluster(cluster, error)),
    ),
  );
  const done = (await Promise.all(outcomes)).filter((outcome) => outcome !== undefined);
  session.report({ clusters: done.map(({ cluster, json }) => ({ cluster, ...json })) });
  session.print(done.flatMap(({ cluster, lines }): Line[] => [[['bold', `In ${cluster}:`]], ...lines]));
  // Placement, or a halted rollout, may have left a cluster without the app.
  if (done.length === 0) problems.push(...absent);
  else for (const { cluster, message } of merged(absent)) session.warn({ cluster, message });
  if (problems.length > 0) throw new TrueupError(merged(problems));
  return 0;
}
