// `trueup/controller`. Whatever is exported here keeps working in every later release, so add to it with care.

export {
  defineController,
  defineDecorator,
  type ChildKind,
  type Controller,
  type ControllerOptions,
  type DecoratorOptions,
  type DecoratorResult,
  type HookRequest,
  type HookResult,
  type ParentKind,
  type RelatedFilter,
} from './compose/in-process/define.ts';
export type { Desired, Kind, Live } from './compose/in-process/kinds.ts';
