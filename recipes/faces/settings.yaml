# Each model's overrides of lmk's config. A name in the list stands for that entry's.
shared:
  - model.augmentation.pose_balance=0.5
  - model.augmentation.jitter.scale=0.42
  - model.augmentation.photometric={occlusion:0.25,face_coverings:0.22,downscale:0.08}
  - model.augmentation.truncation=0.04
  - model.initial_shapes.per_image=3

student:  # it only labels photos
  - experiment=face68-fast
  - shared
  - model.patches=[0.7,0.45,0.3,0.2,0.13]
  - model.sampling_points=[14,24,32,48,48]
  - model.local_widths=[32,24,16,16,16]
  - model.widths=[256,224,192,160,160]
  - model.samples=[36000,28000,22000,16000,12000]
  - model.regularisation=[0.1,0.3,0.6]
  - model.optimizer={epochs:5,weight_decay:0.3,cutmix:0.3,mixup:0.1}
  - model.augmentation.shut_eyes=0.03

open-student:
  - student
  - model.augmentation={pose_deformation:0.3,shape_deformation:0}

locator:
  - experiment=face68
  - model.locator.network={proposal:[16,32,48,64],refinement:[32,32,64,96,128]}
  - model.locator.network.photometric={blur:1.3,occlusion:0.15,face_coverings:0.3}

open-locator:
  - locator
  - model.locator.network={samples:1400000,lr:0.025}

second-round:  # with more masks, neighbours and blur
  - locator
  - model.locator.network.photometric={blur:2.0,face_coverings:0.2}

open-locator-2:
  - second-round
  - model.locator.network={samples:750000,lr:0.012}

research-locator:  # it goes on from the earlier face68's
  - second-round
  - model.locator.network={samples:3000000,lr:0.012}

confidence:
  - model.confidence={samples:22000,negatives:26000,local_width:16,width:96}
  - model.confidence.augmentation={pose_deformation:0.5,truncation:0.1,elastic_deformation:0.005}
  - model.confidence.augmentation.jitter={shift:0.1,scale:0.25,rotation:28}
  - model.confidence.augmentation.photometric={blur:1.8,occlusion:0.15,face_coverings:0.3,downscale:0.25}
  - ++model.confidence.optimizer={epochs:6,batch_size:512,lr:0.006,shampoo:true}

visibility:
  - experiment=face68
  - model.confidence={samples:20000,local_width:16,width:64}
  - model.confidence.augmentation={pose_deformation:0,truncation:0.06,elastic_deformation:0.005}
  - model.confidence.augmentation.jitter={shift:0.06,scale:0.15,rotation:15}
  - model.confidence.augmentation.photometric={blur:1.5,occlusion:0.15,face_coverings:0.35,downscale:0.1}
  - ++model.confidence.optimizer={epochs:6,batch_size:512,lr:0.006,shampoo:true,dropout:0.05}

research-visibility:
  - visibility
  - model.confidence.samples=60000
  # Redaction bars and stickers have no noise. The shrunk pictures still bring some.
  - model.confidence.augmentation.photometric={occlusion:0.25,noise:0,downscale:0.3}

open-student-2:
  - experiment=face68
  - shared
  - confidence
  - model.crop=192
  - model.patches=[0.7,0.45,0.3,0.21,0.16,0.13]
  - model.sampling_points=[16,28,48,68,68,68]
  - model.local_widths=[32,32,24,16,16,16]
  - model.widths=[384,320,256,224,192,160]
  - model.samples=[90000,70000,50000,40000,28000,20000]
  - model.regularisation=[0.1,0.3,0.6]
  - model.optimizer={epochs:6,weight_decay:0.3,dropout:0.1,cutmix:0.3,mixup:0.1}
  - model.augmentation={pose_deformation:0.3,shape_deformation:0,truncation:0.07}

face68-open:  # it goes on from that student
  - open-student-2
  - model.samples=[64000,48000,36000,28000,16000,10000]
  - model.optimizer={epochs:5,lr:0.005}
  - model.locator.network.thresholds=[0.5,0.12,0.25]

# The research models go on from earlier files, whose patches and widths they keep.
research:
  - shared
  - confidence
  - model.restarts=0  # a restart forgets the box, and so loses twice as many hard faces

early:  # four stages, which learn to lose few faces
  - research
  - model={patches:[1,1,1,1],sampling_points:[1,1,1,1],local_widths:[1,1,1,1],widths:[1,1,1,1]}
  - model.augmentation.jitter={shift:0.08,scale:0.2}
  - model.regularisation=[0.1,0.15,0.35,0.7]

face68-early:
  - experiment=face68
  - early
  - model.samples=[130000,130000,90000,50000]
  - model.optimizer={epochs:5,lr:0.005,weight_decay:0.45,cutmix:0.6}

face68-fast-early:
  - experiment=face68-fast
  - early
  - model.samples=[130000,130000,90000,50000]
  - model.optimizer={epochs:5,lr:0.006,weight_decay:0.4,cutmix:0.5}

late:  # with milder changes, since these stages meet only small errors. One that has 1 sample stays as it is
  - research
  - model.initial_shapes.shear=0.03
  - model.augmentation={pose_deformation:0.2,shape_deformation:0.05,shut_eyes:0.12}
  - model.augmentation.jitter={shift:0.12,scale:0.25,rotation:20}
  - model.augmentation.photometric={occlusion:0.15,face_coverings:0.15}
  - model.regularisation=[]
  - model.optimizer={epochs:4,lr:0.003,weight_decay:0.45,cutmix:0.6}
  - model.confidence={samples:30000,negatives:24000}

face68:
  - experiment=face68
  - late
  - model.patches=[0.7,0.7,0.45,0.3,0.21,0.15,0.11,0.085]
  - model.sampling_points=[14,14,28,48,68,68,68,68]
  - model={local_widths:[32,32,32,32,24,24,16,16],widths:[320,320,320,256,256,192,192,192]}
  - model.samples=[1,1,1,1,30000,30000,26000,20000]
  - model.locator.network.thresholds=[0.37,0.075,0.2]

face68-fast:
  - experiment=face68-fast
  - late
  - model.patches=[0.7,0.7,0.4,0.24,0.15]
  - model={sampling_points:[10,10,18,32,48],local_widths:[32,32,16,16,16],widths:[160,160,160,160,160]}
  - model.samples=[1,1,1,30000,40000]
  - model.augmentation={pose_deformation:0.5,shape_deformation:0.15}
  - model.locator.network.thresholds=[0.42,0.075,0.2]

face478:  # it goes on from face68-open, and keeps the first three stages
  - open-student-2
  - model.patches=[0.7,0.45,0.3,0.21,0.16,0.09,0.13]
  - model.sampling_points=[16,28,48,70,70,34,70]
  - model.local_widths=[32,32,24,16,16,32,16]
  - model.widths=[384,320,256,224,192,160,160]
  - model.samples=[1,1,1,56000,56000,90000,64000]
  - model.optimizer={epochs:5,lr:0.006,weight_decay:0.15,dropout:0.05,noise:0.3,cutmix:0.2,mixup:0.05}
  - model.perturbation=0.15
  - model.augmentation.jitter={shift:0.13,scale:0.33,rotation:30}
  - model.augmentation={pose_deformation:0,pose_balance:0.2}
  - model.augmentation.photometric={occlusion:0.15,face_coverings:0.15,downscale:0.05}
