// Turns a CompositeController or a DecoratorController into a definition.

import type * as z from 'zod';
import { problemsOf, TrueupError, type Problem } from '../../base/errors.ts';
import type { KindRule } from '../../kube/kind-resolver.ts';
import { formatPath, type Path } from '../../objects/data/path.ts';
import { toPlain } from '../../objects/data/plain.ts';
import { refOf, splitApiVersion } from '../../objects/identity.ts';
import { originOf, placeOf } from '../../objects/origin.ts';
import { selectorError } from '../../objects/selectors.ts';
import type { KubeObject } from '../../objects/types.ts';
import {
  ALLOW_DATA_LOSS_ANNOTATION,
  invalidController,
  type ChildRule,
  type ControllerDefinition,
  type ControllerHooks,
  type ParentRule,
} from '../definition.ts';
import { credentialsOf, endpointOf, type WebhookEndpoint } from '../hooks/endpoint.ts';
import { Webhook } from '../hooks/webhook.ts';
import { COMPOSITES, compositeSpec, DECORATORS, decoratorSpec, METACONTROLLER_API } from './api.ts';

export function isControllerObject({ apiVersion, kind }: KubeObject): boolean {
  return apiVersion === METACONTROLLER_API && (kind === COMPOSITES.kind || kind === DECORATORS.kind);
}

export function definitionFromObject(object: KubeObject): ControllerDefinition {
  const refuse = (path: Path, message: string): TrueupError =>
    invalidController(`${formatPath(['spec', ...path])} ${message}`, placeIn(object, ['spec', ...path]));
  const parse = <Spec>(schema: z.ZodType<Spec>): Spec => {
    const { data, error } = schema.safeParse(toPlain(object.spec, true));
    if (!error) return data;
    const errors = error.issues.map(({ path, message }) => refuse(path as Path, `is wrong: ${message}`));
    throw new TrueupError(errors.flatMap(problemsOf));
  };
  const isComposite = object.kind === COMPOSITES.kind;
  const spec = isComposite ? parse(compositeSpec) : parse(decoratorSpec);
  const composite = 'parentResource' in spec ? spec : undefined;

  const parents: ParentRule[] =
    'parentResource' in spec
      ? [spec.parentResource]
      : spec.resources.map(({ annotationSelector: selector, ...rule }) => ({
          ...rule,
          annotationSelector: selector && {
            matchLabels: selector.matchAnnotations,
            matchExpressions: selector.matchExpressions,
          },
        }));
  for (const { labelSelector = {}, annotationSelector = {} } of parents) {
    const flaw = selectorError(labelSelector) ?? selectorError(annotationSelector);
    if (flaw) throw refuse([isComposite ? 'parentResource' : 'resources'], `has a selector that ${flaw}`);
  }
  const rules: NonNullable<typeof composite>['childResources'] =
    'parentResource' in spec ? spec.childResources : spec.attachments;
  const lossy = dataLossResources(object, rules ?? []);
  const children = (rules ?? []).map(({ updateStrategy, ...rule }): ChildRule => ({
    ...rule,
    method: updateStrategy?.method || 'OnDelete',
    statusChecks: updateStrategy?.statusChecks?.conditions ?? [],
    allowDataLoss: lossy.includes(groupResourceOf(rule)),
  }));

  const endpoints = new Map<keyof ControllerHooks, WebhookEndpoint>();
  for (const name of ['sync', 'finalize', 'customize'] as const) {
    const hook = spec.hooks?.[name];
    const endpoint = hook && endpointOf(hook, spec.endpointConfigs ?? []);
    if (typeof endpoint === 'string') throw refuse(['hooks', name], endpoint);
    if (endpoint) endpoints.set(name, endpoint);
  }
  if (!endpoints.has('sync') && !endpoints.has('finalize')) throw refuse(['hooks'], 'needs a sync hook');

  const fieldPaths = composite?.parentResource.revisionHistory?.fieldPaths;
  return {
    kind: isComposite ? 'CompositeController' : 'DecoratorController',
    name: object.metadata.name,
    parents,
    children,
    generateSelector: composite?.generateSelector ?? false,
    fieldPaths: fieldPaths?.length ? fieldPaths : ['spec'],
    resyncPeriodSeconds: spec.resyncPeriodSeconds,
    crds: [],
    access: {
      finalizer: endpoints.has('finalize'),
      related: endpoints.has('customize') ? undefined : [],
      credentials: [...endpoints.values()].flatMap(credentialsOf),
    },
    hooks: (context) =>
      Object.fromEntries(
        [...endpoints].map(([name, endpoint]) => [name, new Webhook(object, name, endpoint, context)]),
      ),
  };
}

/** Such as `namespaces` or `statefulsets.apps`. */
function groupResourceOf({ apiVersion, resource }: KindRule): string {
  const { group } = splitApiVersion(apiVersion);
  return group ? `${resource}.${group}` : resource;
}

/** The option is an annotation because Metacontroller's CRD would drop a field that it does not know. */
function dataLossResources(controller: KubeObject, children: readonly KindRule[]): string[] {
  const listed = controller.metadata.annotations?.[ALLOW_DATA_LOSS_ANNOTATION]?.match(/[^,\s]+/g) ?? [];
  const known = children.map(groupResourceOf);
  const unknown = listed.find((name) => !known.includes(name));
  if (unknown === undefined) return listed;
  throw invalidController(`${ALLOW_DATA_LOSS_ANNOTATION} names ${unknown}, which is not one of its child resources`, {
    ...placeIn(controller, ['metadata', 'annotations', ALLOW_DATA_LOSS_ANNOTATION]),
    hint: `use a comma-separated list of: ${known.join(', ')}`,
  });
}

function placeIn(controller: KubeObject, path: Path): Partial<Problem> {
  return { object: refOf(controller), ...placeOf(originOf(controller), path) };
}
