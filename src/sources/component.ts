// Loads one source with its parameters, and does to the objects what its component asks for.

import type { Problem } from '../base/errors.ts';
import { isClusterScoped } from '../objects/cluster-scoped.ts';
import { isBuiltInGroup, kindKeyOf, splitApiVersion } from '../objects/identity.ts';
import type { ParamUsage, SourceContext } from './context.ts';
import { edited, keyedBy, type Edit } from './edits.ts';
import { hiding } from './hiding.ts';
import { concatenated } from './inputs.ts';
import { mergeLayers, type Layer } from './params.ts';
import { valuesInputs } from './values-file.ts';

export interface Component {
  readonly layers: readonly Layer[];
  /** For the objects that name none, in place of the app's. */
  readonly namespace?: string | undefined;
  readonly substitute?: boolean | undefined;
}

export interface LoadedComponent {
  readonly objects: object[];
  readonly layers: readonly Layer[];
  readonly usages: readonly ParamUsage[];
}

export async function loadComponent(
  { layers, namespace, substitute }: Component,
  given: Omit<SourceContext, 'params'>,
  load: (context: SourceContext) => Promise<object[]>,
): Promise<LoadedComponent> {
  const usages: ParamUsage[] = [];
  const onParamUsage = (usage: ParamUsage): number => usages.push(usage);
  const params = mergeLayers(layers);
  // A setting's file is not shown as a parameter, but is seldom a secret.
  const decrypted = layers.flatMap((layer) => (layer.decrypted && !layer.isSetting ? [layer.decrypted] : []));
  let context: SourceContext = { ...given, namespace: namespace ?? given.namespace, params, decrypted, onParamUsage };
  const substitution = substitute ? (await import('./substitution.ts')).substitutionFor(context) : undefined;
  const edits = [
    substitution?.edit,
    namespace && inNamespace(namespace),
    decrypted.length > 0 && hiding(decrypted),
  ].filter((edit) => typeof edit === 'function');
  if (edits.length > 0) {
    const lookup = substitution?.documentLookup ?? given.documentLookup;
    context = { ...context, documentLookup: keyedBy(lookup, [substitute ? params : null, namespace ?? '', decrypted]) };
  }
  const objects = edits.reduce(edited, await load(context));
  return { objects: concatenated([objects, valuesInputs(layers)]), layers, usages };
}

/** `isJudged` says whether all the components that get a layer are among these. */
export async function unusedParamWarnings(
  components: readonly LoadedComponent[],
  isJudged: (layer: Layer) => boolean = () => true,
): Promise<Problem[]> {
  const hasParams = components.some(({ layers }) => layers.some(({ params }) => Object.keys(params).length > 0));
  return hasParams ? (await import('./param-usage.ts')).unusedParams(components, isJudged) : [];
}

/** The scope of a custom kind is not known here. If it has no namespaces, the engine drops the one that it is given. */
function inNamespace(namespace: string): Edit {
  return (object) => {
    const isBuiltIn = isBuiltInGroup(splitApiVersion(object.apiVersion).group);
    if (object.metadata.namespace || (isBuiltIn && isClusterScoped(kindKeyOf(object)))) return object;
    return { ...object, metadata: { ...object.metadata, namespace } };
  };
}
