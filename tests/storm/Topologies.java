import java.util.List;
import java.util.Map;

import org.apache.storm.generated.StormTopology;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseRichBolt;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;
import org.apache.storm.utils.Utils;
import org.slf4j.LoggerFactory;

/** The tests' topology: a spout that counts, and bolts that take its numbers. */
final class Topologies {
    private Topologies() {
    }

    /** Each component is [name, executors, tasks], and the first is the spout. */
    static StormTopology build(List<List<Object>> components, String fault) {
        TopologyBuilder builder = new TopologyBuilder();
        String spout = (String) components.get(0).get(0);
        for (List<Object> component : components) {
            String name = (String) component.get(0);
            Number executors = (Number) component.get(1);
            Number tasks = (Number) component.get(2);
            if (name.equals(spout)) {
                builder.setSpout(name, new Counter(), executors).setNumTasks(tasks);
            } else {
                builder.setBolt(name, new Sink(fault), executors).setNumTasks(tasks)
                    .shuffleGrouping(spout);
            }
        }
        return builder.createTopology();
    }

    public static final class Counter extends BaseRichSpout {
        private transient SpoutOutputCollector collector;
        private long next;

        @Override
        public void open(Map<String, Object> conf, TopologyContext context,
                         SpoutOutputCollector output) {
            collector = output;
        }

        @Override
        public void nextTuple() {
            collector.emit(new Values(next), next++);
            Utils.sleep(100);
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields("number"));
        }
    }

    /**
     * With the fault "crash" it ends its worker, and with "report" it only reports an error. With
     * "slow" it barely keeps up with the spout, and with "hang" it stops after some tuples.
     */
    public static final class Sink extends BaseRichBolt {
        private final String fault;
        private transient OutputCollector collector;

        Sink(String fault) {
            this.fault = fault;
        }

        @Override
        public void prepare(Map<String, Object> conf, TopologyContext context,
                            OutputCollector output) {
            collector = output;
            RuntimeException error = new IllegalStateException(
                "cannot prepare", new IllegalArgumentException("no \"table\" named users"));
            if (fault.equals("crash")) {
                throw error;
            }
            if (fault.equals("report")) {
                collector.reportError(error);
            }
        }

        @Override
        public void execute(Tuple tuple) {
            if (fault.equals("slow")) {
                Utils.sleep(105);
            }
            if (fault.equals("hang") && tuple.getLong(0) >= 20) {
                Utils.sleep(Long.MAX_VALUE);
            }
            LoggerFactory.getLogger("sink").debug("took {}: <b>caf\u00e9</b> &amp; \ud83d\ude00",
                                                  tuple.getLong(0));
            collector.ack(tuple);
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {
        }
    }
}
