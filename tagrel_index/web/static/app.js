import { act } from "./actions.js";
import { choose } from "./choosing.js";
import { complete } from "./completion.js";
import { draw } from "./drawing.js";
import { judge } from "./judging.js";
import { keepLive } from "./live.js";
import { outline } from "./outlines.js";
import { summarise } from "./questions.js";
import { rememberPlace } from "./returning.js";
import { search } from "./search.js";
import { keepInSync } from "./syncing.js";
import { upload } from "./upload.js";

// `rememberPlace` may put back the cards of an earlier visit, so it runs before anything looks at them.
for (const start of [rememberPlace, act, complete, search, judge, choose, outline, draw, upload, summarise, keepLive, keepInSync]) start();
