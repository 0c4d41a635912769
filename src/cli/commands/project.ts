// The commands that need no cluster: render, init, params and diff --against.

import { basename, resolve } from 'node:path';
import { allOrProblems } from '../../base/async.ts';
import { messageOf, TrueupError } from '../../base/errors.ts';
import { countActions, type Change } from '../../engine/model/changes.ts';
import { compare } from '../../engine/plan/compare.ts';
import { render } from '../../engine/desired/render.ts';
import type { Capabilities } from '../../kube/capabilities.ts';
import { stringifyJson } from '../../objects/data/json.ts';
import type { KubeObject } from '../../objects/types.ts';
import { explainLayers } from '../../sources/params.ts';
import type { SourceFlags, AppFlags } from '../definitions/flags.ts';
import type { Session } from '../session.ts';
import { Subject } from '../subjects/subject.ts';
import { headings, table, type Span } from '../terminal/stream.ts';
import { comparisonLines } from '../views/plan.ts';

type Flags = AppFlags & SourceFlags;

export async function renderCommand(session: Session, flags: Flags & { offline?: boolean }): Promise<0> {
  const subject = await Subject.of(session, flags, 'source');
  if (subject.isFleet) return (await import('./fleet/inspect.ts')).renderFleetCommand(session, subject, flags);
  // Only a chart or a function asks, and then the real answer is the more useful.
  const capabilities = async (): Promise<Capabilities | undefined> => {
    try {
      return flags.offline ? undefined : await subject.capabilitiesOf(await subject.connect());
    } catch (error) {
      session.warn({
        message: `rendering without the cluster's version and APIs: ${messageOf(error)}`,
        hint: '--offline does so without trying',
      });
      return undefined;
    }
  };
  const objects = render(
    (await subject.render({ namespace: subject.namespace, capabilities })) as KubeObject[],
    subject.namespace,
  );
  await session.printObjects(objects, flags);
  return 0;
}

export async function initCommand(session: Session, { app }: { app?: string }, [folder = '.']: string[]): Promise<0> {
  const { initProject } = await import('../../sources/project/init.ts');
  const name =
    app ??
    basename(resolve(folder))
      .toLowerCase()
      .replace(/[^a-z0-9]+/g, '-')
      .replace(/^-|-$/g, '');
  session.out.print(initProject(folder, name).map((file) => [['green', 'created'], ` ${file}`]));
  session.err.line('Next: ', ['bold', 'trueup apply -e dev --create-namespace']);
  return 0;
}

export async function paramsCommand(session: Session, flags: Flags): Promise<0> {
  session.begin('Params', flags);
  const { environment } = await Subject.of(session, flags, 'source');
  const [cluster, ...more] = flags.cluster ?? [];
  if (cluster !== undefined && (more.length > 0 || !Object.hasOwn(environment?.settings.clusters ?? {}, cluster)))
    throw new TrueupError("--cluster must name one of the environment's clusters");
  const params =
    environment
      ?.select(flags.component)
      .flatMap((component) =>
        explainLayers(environment.layersOf(component, cluster)).map((param) => ({ component, ...param })),
      ) ?? [];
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

export async function compareCommand(
  session: Session,
  flags: Flags & { against: string; out?: string },
): Promise<0 | 1> {
  session.begin('Comparison', flags);
  const { env, against } = flags;
  if (env === undefined || flags.out)
    throw new TrueupError('--against compares two environments: it needs -e, and saves no plan');
  const rendered = async (name: string): Promise<{ objects: KubeObject[]; namespace: string }> => {
    const subject = await Subject.of(session, { ...flags, env: name }, 'source');
    const { environment, namespace = 'default' } = subject;
    // A component may be enabled on one side only, which is a difference and not a mistake.
    const isDisabled = (component: string): boolean =>
      Object.hasOwn(environment?.project.components ?? {}, component) && !environment?.components.includes(component);
    const components = environment?.select(flags.component?.filter((component) => !isDisabled(component)));
    return { objects: (await subject.render({ namespace, components })) as KubeObject[], namespace };
  };
  const [from, to] = await allOrProblems([rendered(against), rendered(env)]);
  const changes: Change[] = from && to ? compare(from, to) : [];
  const hasChanges = changes.some(({ action }) => action !== 'unchanged');
  session.report({
    environment: env,
    against,
    hasChanges,
    counts: countActions(changes.map(({ action }) => action)),
    changes,
  });
  session.print(await comparisonLines(changes, against, env));
  return hasChanges ? 1 : 0;
}
