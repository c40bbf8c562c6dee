-- The report's figures that no other view has, one in a row, without leaked images.
--
--   section     item                  other                   figures
--   judged                                                    of the file that was judged
--   test                                                      counts of the test images, leaks and earlier runs
--   inspection  a class, NULL for all good or defective       its parts, and their rates
--   line        a share of defects                            counts in 10,000 parts
--   production  a class, NULL for all an inspection's rate    before (production's), now, change
--   step        a class, NULL for all the precision before    what the conversion changes
--   slice       its value             its column              top-1
--   class       a class               another precision       the recall there
--   confusion   a class               what it is taken for    images, and their share of the class
--   rival                             another candidate       the images gained and lost against it
--   ranking     a config, NULL for all another model          the lead, or configs won and lost; `candidate` is a model
SELECT s.run_id, f.target, f.section, f.candidate, f.item, f.other, f.figure, f.value, f.low, f.high
FROM ep_stage s
JOIN ep_verdict_figure f ON f.result_id = s.result_id
