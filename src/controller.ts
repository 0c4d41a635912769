// `trueup/controller`. Whatever is exported here keeps working in every later release, so add to it with care.

export {
  defineController,
  defineDecorator,
  type ChildKind,
  type Controller,
  type ControllerOptions,
  type DecoratorOptions,
  type DecoratorResult,
  type Desired,
  type HookRequest,
  type HookResult,
  type Kind,
  type Live,
  type ParentKind,
  type RelatedFilter,
} from './compose/in-process/define.ts';
