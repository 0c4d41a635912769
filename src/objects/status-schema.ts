// The fields that the status of each of trueup's own kinds has.

import * as z from 'zod';

const text = z.string();

export const commonStatusFields = {
  observedGeneration: z.int().describe('The metadata.generation that this status describes.'),
  conditions: z
    .array(
      z.object({
        type: text.describe('The name of the condition, such as Ready.'),
        status: text.describe('True, False or Unknown.'),
        reason: text.describe('The cause, as one word for programs.'),
        message: text.describe('The cause, as a sentence for people.'),
        lastTransitionTime: text.describe('When the status last changed.'),
      }),
    )
    .meta({ 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['type'] })
    .describe('Standard Kubernetes conditions.'),
};
